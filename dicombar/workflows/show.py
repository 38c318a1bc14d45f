"""The barcodes of one image: those that it carries, or those that its pixels give."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes import Kind
from dicombar.block import Block, Scheme, read_block
from dicombar.errors import DicombarError, UsageError
from dicombar.pixels import Grey, Image, Source, open_image
from dicombar.workflows.examine import measure


@dataclass(frozen=True)
class Barcode:
    """`roi` is None for the whole frame. A `blank` frame has no content, and matches nothing."""

    kind: str
    version: int
    frame: int
    roi: int | None
    bits: int
    data: bytes
    blank: bool = False

    @property
    def hex(self) -> str:
        return self.data.hex()

    def to_array(self) -> NDArray[np.bool_]:
        return np.unpackbits(np.frombuffer(self.data, np.uint8), count=self.bits).view(np.bool_)

    def distance(self, other: "Barcode") -> int:
        """The number of bits that differ."""
        if (self.kind, self.version) != (other.kind, other.version):
            raise UsageError(
                f"{self.kind} version {self.version} and {other.kind} version {other.version}"
                " cannot be compared"
            )
        return (int.from_bytes(self.data) ^ int.from_bytes(other.data)).bit_count()

    def similarity(self, other: "Barcode") -> float:
        """The share of bits that agree (Tizhoosh 2015, Eq. 5)."""
        return 1 - self.distance(other) / self.bits


def read_barcodes(source: Source, frame: int | None = None) -> list[Barcode]:
    with opened(source) as image:
        block = read_block(image.dicom) if image.dicom else None
        if block is None:
            return []
        frames = select_frames(block.frames, frame)
    return [_barcode(block, scheme, n, n) for n in frames for scheme in block.codes]


def compute_barcode(source: Source, kind: Kind, frame: int) -> Barcode:
    with opened(source) as image:
        block = measure(image.frames, [kind], select_frames(image.frames.count, frame))
    return _barcode(block, Scheme.of(kind), 1, frame)


def read_grey(source: Source, frame: int) -> Grey:
    with opened(source) as image:
        return image.frames.grey(*select_frames(image.frames.count, frame))


def select_frames(count: int, frame: int | None) -> Sequence[int]:
    """The frame asked for, or all."""
    if frame is not None and not 1 <= frame <= count:
        raise UsageError(f"has no frame {frame}", mend=f"choose from 1 to {count}")
    return range(1, count + 1) if frame is None else [frame]


def path_of(source: Source) -> str | None:
    """The file behind a source, if there is one."""
    named = getattr(source, "filename", source)
    return os.fspath(named) if isinstance(named, str | os.PathLike) else None


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Image]:
    """Like `open_image`, but every error is a DicombarError that names the file."""
    try:
        with open_image(source) as image:
            yield image
    except DicombarError as error:
        error.path = error.path or path_of(source)
        raise
    except OSError as error:
        raise DicombarError(error.strerror or str(error), path_of(source)) from error


def _barcode(block: Block, scheme: Scheme, position: int, frame: int) -> Barcode:
    code, blank = block.code(scheme, position), block.is_blank(position)
    return Barcode(scheme.name, scheme.version, frame, None, scheme.bits, code, blank)
