"""What lies in tables and sequences, read by pydicom. Most images need none of it."""

import functools
import warnings
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.pixels import apply_color_lut

from dicombar.files import Encoding
from dicombar.files.datasets import parse_excerpt
from dicombar.pixels.grey import luminance


@functools.lru_cache(maxsize=4)  # the files of a series share their tables
def read_palette(excerpt: bytes, encoding: Encoding) -> tuple[int, NDArray[Any]]:
    """The first value mapped, and each colour's grey (PS3.3 C.7.6.3.1.5)."""
    with warnings.catch_warnings(action="ignore"):
        dataset = parse_excerpt(excerpt, encoding)
        for colour in ("Red", "Green", "Blue"):
            if (name := f"{colour}PaletteColorLookupTableData") in dataset:
                dataset[name].value = _words(dataset[name].value, encoding).tobytes()
        count, first, _ = dataset.RedPaletteColorLookupTableDescriptor
        colours = apply_color_lut(first + np.arange(count & 0xFFFF or 0x10000)[np.newaxis], dataset)
    return first, luminance(colours[..., :3])[0]


@functools.lru_cache(maxsize=4)
def read_modality_lut(excerpt: bytes, encoding: Encoding) -> tuple[int, NDArray[Any]] | None:
    """The first value mapped, and the entries (PS3.3 C.11.1)."""
    with warnings.catch_warnings(action="ignore"):
        if not (items := parse_excerpt(excerpt, encoding).ModalityLUTSequence):
            return None
        count, first, _ = items[0].LUTDescriptor
        entries = _words(items[0].LUTData, encoding)
    if len(entries) * 2 == count:  # 8-bit entries, two to a word
        entries = entries.view(np.uint8)
    return first, entries[: count & 0xFFFF or 0x10000]


def read_slopes(excerpt: bytes, encoding: Encoding) -> list[str]:
    """The rescale slope in each item of a sequence of functional groups; "" where it has none."""

    def slope_of(groups: pydicom.Dataset) -> str:
        transformations = groups.get("PixelValueTransformationSequence")
        slope = transformations[0].get_item(0x00281053) if transformations else None
        return (slope.value or b"").decode("latin-1").strip() if slope else ""

    with warnings.catch_warnings(action="ignore"):
        [sequence] = parse_excerpt(excerpt, encoding)
        return [slope_of(groups) for groups in sequence.value]


def _words(value: bytes | list[int], encoding: Encoding) -> NDArray[np.uint16]:
    """A table's 16-bit words, little endian."""
    if isinstance(value, bytes):
        return np.frombuffer(value, f"{encoding.order}u2").astype("<u2")
    return np.array(value, ndmin=1).astype("<u2")
