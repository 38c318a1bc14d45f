"""The kinds of barcode. A new one needs a module beside this one and a line in `KINDS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes.edge import edge
from dicombar.barcodes.lbp import lbp
from dicombar.barcodes.lrbp import lrbp
from dicombar.barcodes.minmax import minmax
from dicombar.barcodes.rbc import rbc
from dicombar.barcodes.thumbnail import Grey, Thumbnail, make_thumbnail
from dicombar.errors import UsageError


@dataclass(frozen=True)
class Kind:
    """One way of turning a picture into bits.

    Barcodes are comparable only where name and version agree, so a change that can move a single
    bit needs a new version.
    """

    name: str
    version: int
    bits: int
    function: Callable[[Thumbnail], NDArray[np.bool_]] = field(compare=False, repr=False)


KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        Kind("edge", 1, 1024, edge),
        Kind("rbc4", 1, 512, partial(rbc, angles=4)),
        Kind("rbc8", 1, 1024, partial(rbc, angles=8)),
        Kind("rbc16", 1, 2048, partial(rbc, angles=16)),
        Kind("rbc32", 1, 4096, partial(rbc, angles=32)),
        Kind("minmax8", 1, 512, partial(minmax, angles=8)),
        Kind("lbp", 1, 7200, lbp),
        Kind("lrbp4", 1, 7200, partial(lrbp, angles=4)),
        Kind("lrbp32", 1, 7200, partial(lrbp, angles=32)),
    )
}


def get_kind(name: str) -> Kind:
    """Return the kind of this name, in whatever case it is written."""
    try:
        return KINDS[name.lower()]
    except KeyError:
        raise UsageError(
            f"there is no barcode kind {name!r}", mend=f"choose from {', '.join(KINDS)}"
        ) from None


def encode(grey: Grey, kinds: Sequence[Kind]) -> list[bytes]:
    """Return one barcode for each kind; its first bit is the first byte's most significant.

    `grey` is a 2-D array of unsigned integers of up to 32 bits, shifted so that its least value is
    0. Neither its dtype nor a positive whole factor on its values changes a bit.
    """
    thumbnail = make_thumbnail(grey)
    return [np.packbits(kind.function(thumbnail)).tobytes() for kind in kinds]
