"""The edge barcode: which way the edges run in each part of the picture."""

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes.thumbnail import Thumbnail

_DIRECTIONS = np.array([(7, 0), (5, 5), (0, 7), (-5, 5), (-7, 0), (-5, -5), (0, -7), (5, -5)])


def edge(thumbnail: Thumbnail) -> NDArray[np.bool_]:
    """Mark the signed and unsigned orientations that are above their cell's mean."""
    dy, dx = np.gradient(thumbnail.astype(np.float64))
    length = np.sqrt(dx * dx + dy * dy) + 1
    x, y = dx / length, dy / length
    vectors = np.array([[x, y], [x * x - y * y, 2 * x * y]]).reshape(2, 2, 1, 64, 64)
    cosines = (vectors * _DIRECTIONS.T[:, :, None, None]).sum(axis=1)
    votes = np.rint(np.maximum(cosines - 4, 0) * np.sqrt(length))
    pool = np.maximum(24 - abs(2 * np.arange(64) - 16 * np.arange(8)[:, None] - 7), 0.0)
    cells = pool @ votes @ pool.T
    bits: NDArray[np.bool_] = 8 * cells > cells.sum(axis=1, keepdims=True)
    return bits.ravel()
