"""The barcodes of one image: those that it carries, or those that its pixels give."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicombar.barcodes import Kind
from dicombar.block import Block, Keywords, Scheme, StoredRegion, read_block
from dicombar.errors import DicombarError, UsageError
from dicombar.files import DicomFile, StrPath
from dicombar.index import Index
from dicombar.pixels import Grey, Image, Source, count_frames, open_image
from dicombar.rois import Target, read_mask
from dicombar.rois.given import Outline, region_from_outline
from dicombar.workflows.kinds import check_kinds
from dicombar.workflows.measuring import measure
from dicombar.workflows.provenance import Provenance, RegionInfo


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
    region: RegionInfo | None = None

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


def read_barcodes(
    source: Source, frame: int | None = None, index: Index | None = None
) -> list[Barcode]:
    """By frame, each frame's regions after it. The index helps to name the regions."""
    with opened(source) as image:
        block = read_block(image.dicom) if image.dicom else None
        if block is None:
            return []
        frames = select_frames(block.frames, frame)
    barcodes = [
        Barcode(s.name, s.version, n, None, s.bits, block.code(s, n), block.is_blank(n))
        for n in frames
        for s in block.codes
    ]
    provenance = Provenance(index)
    for roi, region in enumerate(block.regions, 1):
        if region.frame in frames:
            info = provenance.describe(region, path_of(source))
            barcodes += [
                Barcode(
                    s.name,
                    s.version,
                    region.frame,
                    roi,
                    s.bits,
                    block.region_code(s, roi),
                    region.blank,
                    info,
                )
                for s in block.region_codes
            ]
    return sorted(barcodes, key=lambda barcode: barcode.frame)


def read_keywords(source: Source) -> Keywords | None:
    block = _block_of(source)
    return block.keywords if block else None


def read_regions(source: Source) -> tuple[StoredRegion, ...]:
    block = _block_of(source)
    return block.regions if block else ()


def _block_of(source: Source) -> Block | None:
    with opened(source) as image:
        return read_block(image.dicom) if image.dicom else None


def compute_barcode(
    source: Source, kind: Kind, frame: int, outline: Outline | StrPath | None = None
) -> Barcode:
    check_kinds([kind], for_regions=outline is not None)
    with opened(source) as image:
        numbers = select_frames(image.frames.count, frame)
        regions = (
            []
            if outline is None
            else [draw_region(outline, image.frames.shape, frame, image.dicom)]
        )
        block = measure(image.frames, [kind], numbers, regions)
    scheme = Scheme.of(kind)
    if outline is None:
        return Barcode(
            kind.name,
            kind.version,
            frame,
            None,
            kind.bits,
            block.code(scheme, 1),
            block.is_blank(1),
        )
    [region], code = block.regions, block.region_code(scheme, 1)
    info = Provenance(None).describe(region, None)
    return Barcode(kind.name, kind.version, frame, 1, kind.bits, code, region.blank, info)


def draw_region(
    outline: Outline | StrPath, shape: tuple[int, int], frame: int, dicom: DicomFile | None = None
) -> StoredRegion:
    """A box, a mask or a mask's file, as a region. A NIfTI mask is aligned with `dicom`."""
    if isinstance(outline, str | os.PathLike):
        target = Target(None, dicom, shape, count_frames(dicom)) if dicom else None
        outline = read_mask(outline, shape, frame, target=target)
    return StoredRegion.of(region_from_outline(outline, shape, frame), shape)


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
