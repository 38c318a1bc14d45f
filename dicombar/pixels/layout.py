"""How a file's pixel data is laid out: the Image Pixel module (PS3.3 C.7.6.3), checked."""

from dataclasses import dataclass

import numpy as np
import pydicom

from dicombar.errors import DamagedFileError, LimitError

MAX_PIXELS = 2**30
MAX_FRAMES = 100_000
FLOAT_BITS = {0x7FE00008: 32, 0x7FE00009: 64}
LAYOUT_TAGS = tuple(0x00280000 + n for n in (2, 4, 6, 8, 0x10, 0x11, 0x100, 0x101, 0x102, 0x103))


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    frames: int
    samples: int
    planar: bool
    photometric: str
    bits_allocated: int
    bits_stored: int
    high_bit: int
    dtype: np.dtype[np.generic]
    """Of one sample, little endian. Single bits are unpacked to bytes."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame."""
        return (self.rows, self.columns) + ((self.samples,) if self.samples > 1 else ())

    @property
    def size(self) -> int:
        """The number of samples in one frame."""
        return self.rows * self.columns * self.samples


def read_layout(dataset: pydicom.Dataset, pixel_tag: int) -> Layout:
    rows, columns = _required(dataset, "Rows"), _required(dataset, "Columns")
    frames = int(dataset.get("NumberOfFrames") or 1)
    check_size(rows, columns, frames)
    samples = int(dataset.get("SamplesPerPixel") or 1)
    allocated = FLOAT_BITS.get(pixel_tag) or _required(dataset, "BitsAllocated")
    if allocated not in (1, 8, 16, 32, 64) or samples not in (1, 3):
        raise DamagedFileError(f"unsupported pixels: {samples} samples of {allocated} bits each")
    stored = min(int(dataset.get("BitsStored") or allocated), allocated)
    high_bit = int(dataset.get("HighBit") or 0)
    signed = dataset.get("PixelRepresentation") == 1 and allocated > 1
    letter = "f" if pixel_tag in FLOAT_BITS else "i" if signed else "u"
    return Layout(
        rows=rows,
        columns=columns,
        frames=frames,
        samples=samples,
        planar=samples > 1 and dataset.get("PlanarConfiguration") == 1,
        photometric=str(dataset.get("PhotometricInterpretation") or "").upper(),
        bits_allocated=allocated,
        bits_stored=stored,
        high_bit=high_bit if stored <= high_bit < allocated else stored - 1,
        dtype=np.dtype(f"<{letter}{max(1, allocated // 8)}"),
    )


def check_size(rows: int, columns: int, frames: int) -> None:
    if min(rows, columns, frames) < 1:
        raise DamagedFileError(f"malformed: {frames} frames of {columns}×{rows} pixels")
    if rows * columns > MAX_PIXELS:
        raise LimitError(f"past a limit: a frame of {columns}×{rows} is over 1 gigapixel")
    if frames > MAX_FRAMES:
        raise LimitError(f"past a limit: {frames:,} frames are more than {MAX_FRAMES:,}")


def _required(dataset: pydicom.Dataset, keyword: str) -> int:
    value = dataset.get(keyword)
    if not isinstance(value, int):
        raise DamagedFileError(f"malformed: the image has no valid {keyword}")
    return value
