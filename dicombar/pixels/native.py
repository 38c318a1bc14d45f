"""Read one frame of uncompressed pixel data (PS3.5 section 8.1 and annex D)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicombar.errors import DamagedFileError
from dicombar.files import DicomFile
from dicombar.pixels.layout import Layout


def native_reader(dicom: DicomFile, tag: int, layout: Layout) -> Callable[[int], NDArray[Any]]:
    """A function from a frame's index to its samples."""
    _, start, end = dicom.spans[tag]
    bits = layout.size * layout.bits_allocated
    # Decompressors often leave "422" in the header of data that is no longer subsampled.
    subsampled = layout.photometric.endswith("_422") and (end - start) * 8 < bits * layout.frames
    if subsampled:
        bits = bits * 2 // 3
    needed = -(-bits * layout.frames // 8)
    if end - start < needed:
        raise DamagedFileError(f"cut short: the pixel data has {end - start:,} of {needed:,} bytes")
    word = _swapped_word(dicom, tag, layout)

    def read(index: int) -> NDArray[Any]:
        # A frame may start in the middle of a byte, or of a swapped word.
        first, skip = divmod(index * bits, 8 * word)
        data = dicom.read(start + first * word, -(-(skip + bits) // (8 * word)) * word)
        stream = np.frombuffer(data, f"u{word}")
        stream = (stream.byteswap() if word > 1 else stream).view(np.uint8)
        if layout.bits_allocated == 1:
            return arrange(np.unpackbits(stream, bitorder="little")[skip : skip + bits], layout)
        samples = stream[skip // 8 : (skip + bits) // 8].view(layout.dtype)
        if subsampled:  # Y1 Y2 Cb Cr
            return samples.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(layout.shape)
        return arrange(samples, layout)

    return read


def arrange(samples: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """Shape a flat run of samples as rows × columns (× colour)."""
    if layout.planar:
        return np.moveaxis(samples.reshape(layout.samples, layout.rows, layout.columns), 0, -1)
    return samples.reshape(layout.shape)


def _swapped_word(dicom: DicomFile, tag: int, layout: Layout) -> int:
    """How many bytes at a time must be reversed to make the data little endian."""
    if dicom.encoding.little_endian:
        return 1
    return max(layout.dtype.itemsize, 2 if dicom.vr(tag) == "OW" else 1)
