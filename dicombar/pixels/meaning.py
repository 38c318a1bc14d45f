"""What stored values stand for: rescale, modality LUT, palette, padding and polarity.

A rescale is linear, and no barcode changes with brightness or contrast. So only the sign of its
slope is applied, and the values stay whole numbers.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.pixels import apply_color_lut

from dicombar.pixels.grey import Grey, luminance, normalise
from dicombar.pixels.layout import Layout

MEANING_TAGS = (
    *range(0x00280120, 0x00280126),  # padding values and their range limits
    0x00281053,  # rescale slope
    *(0x00280000 + n + colour for n in (0x1101, 0x1201, 0x1221) for colour in range(3)),  # palette
    0x00283000,  # modality LUT
)
FUNCTIONAL_GROUP_TAGS = (0x52009229, 0x52009230)  # shared, per frame
TRANSFORMATION_TAG = 0x00289145


class Table(NamedTuple):
    first: int
    entries: NDArray[Any]

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        offsets = np.subtract(values, self.first, dtype=np.int32, casting="unsafe")
        return np.asarray(self.entries.take(offsets, mode="clip"))


@dataclass(frozen=True)
class Meaning:
    table: Table | None
    padding: tuple[float, float] | None
    inverted: tuple[bool, ...]
    """For each frame, or one for all."""

    def to_grey(self, values: NDArray[Any], index: int) -> Grey:
        if values.ndim == 3:
            return normalise(luminance(values))
        keep = None
        if self.padding:
            low, high = self.padding
            keep = values != low if low == high else (values < low) | (values > high)
        if self.table:
            values = self.table.apply(values)
        return normalise(values, invert=self.inverted[index % len(self.inverted)], keep=keep)


def read_meaning(dataset: pydicom.Dataset, layout: Layout) -> Meaning:
    if layout.photometric == "PALETTE COLOR":
        return Meaning(_palette(dataset, layout), None, (False,))
    table = _modality_table(dataset, layout)
    slopes = [1.0] if table else _slopes(dataset)
    inverted = tuple((slope < 0) != (layout.photometric == "MONOCHROME1") for slope in slopes)
    return Meaning(table, _padding(dataset, layout), inverted)


def _slopes(dataset: pydicom.Dataset) -> list[float]:
    """Enhanced objects rescale in their functional groups (PS3.3 C.7.6.16.2.9)."""

    def slope_of(groups: pydicom.Dataset, default: float) -> float:
        transformations = groups.get("PixelValueTransformationSequence")
        return _number(transformations[0], "RescaleSlope", default) if transformations else default

    slope = _number(dataset, "RescaleSlope", 1.0)
    for shared in dataset.get("SharedFunctionalGroupsSequence") or ():
        slope = slope_of(shared, slope)
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    return [slope_of(groups, slope) for groups in per_frame] or [slope]


def _number(dataset: pydicom.Dataset, keyword: str, default: float) -> float:
    try:
        return float(dataset.get(keyword))
    except (TypeError, ValueError):  # absent, empty, or with a decimal comma
        return -1.0 if str(dataset.get(keyword)).startswith("-") else default


def _padding(dataset: pydicom.Dataset, layout: Layout) -> tuple[float, float] | None:
    """PS3.3 C.7.5.1.1.2."""
    prefix = {"<f4": "Float", "<f8": "DoubleFloat"}.get(layout.dtype.str, "")
    value, limit = (dataset.get(f"{prefix}PixelPadding{each}") for each in ("Value", "RangeLimit"))
    if not isinstance(value, int | float):
        return None
    ends = [value, limit if isinstance(limit, int | float) else value]
    if not prefix:
        ends = [_as_stored(int(end), layout) for end in ends]
    return min(ends), max(ends)


def _as_stored(value: int, layout: Layout) -> int:
    """Writers mix up US and SS; the pixel representation says which was meant."""
    value &= 0xFFFF
    return value - 0x10000 if layout.dtype.kind == "i" and value & 0x8000 else value


def _modality_table(dataset: pydicom.Dataset, layout: Layout) -> Table | None:
    """PS3.3 C.11.1."""
    if not dataset.get("ModalityLUTSequence"):
        return None
    item = dataset.ModalityLUTSequence[0]
    count, first, _ = item.LUTDescriptor
    entries = _words(item.LUTData, dataset)
    if len(entries) * 2 == count:  # 8-bit entries, two to a word
        entries = entries.view(np.uint8)
    return Table(_as_stored(first, layout), entries[: count & 0xFFFF or 0x10000])


def _palette(dataset: pydicom.Dataset, layout: Layout) -> Table:
    """PS3.3 C.7.6.3.1.5. pydicom expands the palette; its colours are made grey once."""
    for colour in ("Red", "Green", "Blue"):
        if (name := f"{colour}PaletteColorLookupTableData") in dataset:
            dataset[name].value = _words(dataset[name].value, dataset).tobytes()
    count, first, _ = dataset.RedPaletteColorLookupTableDescriptor
    colours = apply_color_lut(first + np.arange(count & 0xFFFF or 0x10000)[np.newaxis], dataset)
    return Table(_as_stored(first, layout), luminance(colours[..., :3])[0])


def _words(value: bytes | list[int], dataset: pydicom.Dataset) -> NDArray[np.uint16]:
    """A table's 16-bit words, little endian."""
    if isinstance(value, bytes):
        return np.frombuffer(value, "<u2" if dataset.original_encoding[1] else ">u2").astype("<u2")
    return np.array(value, ndmin=1).astype("<u2")
