"""A region of a frame with its surroundings: what the barcodes of a region are drawn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes.thumbnail import Grey, Thumbnail, make_thumbnail

Mask = NDArray[np.bool_]

_LEAST_MARGIN = 2  # pixels, so that even a point has edges round it


@dataclass(frozen=True, eq=False)
class Cutout:
    """`mask` covers the region's bounding box, whose first pixel is `grey[top, left]`."""

    grey: Grey
    top: int
    left: int
    mask: Mask

    @cached_property
    def thumbnail(self) -> Thumbnail:
        """The mask has no say here, so a box finds the outline that it was drawn round."""
        return make_thumbnail(self.grey - self.grey.min())


def cut_out(grey: Grey, top: int, left: int, mask: Mask) -> Cutout:
    """Widen the bounding box by a quarter on every side, as far as the frame reaches."""
    rows, columns = _widen(top, mask.shape[0]), _widen(left, mask.shape[1])
    return Cutout(grey[rows, columns], top - rows.start, left - columns.start, mask)


def _widen(start: int, length: int) -> slice:
    margin = max(length // 4, _LEAST_MARGIN)
    return slice(max(start - margin, 0), start + length + margin)
