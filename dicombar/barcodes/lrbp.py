"""Local Radon binary patterns: local binary patterns of the sinogram."""

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes.lbp import local_patterns
from dicombar.barcodes.radon import project
from dicombar.barcodes.thumbnail import Thumbnail

_SIDE = 32


def lrbp(thumbnail: Thumbnail, *, angles: int) -> NDArray[np.bool_]:
    """Return the local patterns of the sinogram, one angle a row, resized to 32×32."""
    sinogram = project(thumbnail.halved(), angles).reshape(angles, _SIDE, -1).sum(axis=2)
    # Interpolate between angles: repeating rows would spend most bits on comparing equals.
    # Positions are in 31sts of a step, so that the first and last rows are measured angles.
    positions = np.arange(_SIDE)[:, None] * (angles - 1)
    weights = np.maximum((_SIDE - 1) - abs(positions - np.arange(angles) * (_SIDE - 1)), 0)
    return local_patterns(weights @ sinogram)
