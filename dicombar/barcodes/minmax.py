"""MinMax Radon barcodes: where each smoothed projection rises, and where it falls."""

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes.radon import project
from dicombar.barcodes.thumbnail import Thumbnail

_SMOOTHING = (1, 4, 6, 4, 1)


def minmax(thumbnail: Thumbnail, *, angles: int) -> NDArray[np.bool_]:
    """Mark the bins, 64 to a projection, on the way up from a minimum to a maximum."""
    projections = project(thumbnail.halved(), angles)
    coarse = projections[:, ::2] + projections[:, 1::2]
    smooth = np.array([np.convolve(row, _SMOOTHING) for row in coarse])
    # The full convolution adds two values at each end; compare each bin's two neighbours.
    return (smooth[:, 3:-1] > smooth[:, 1:-3]).ravel()
