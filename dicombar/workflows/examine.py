"""From an open image to its record: the step that tag, index, verify and find share."""

from collections.abc import Sequence

import xxhash

from dicombar.barcodes import Kind, encode
from dicombar.block import Block, Scheme, read_block
from dicombar.errors import BlockError
from dicombar.files import DicomFile
from dicombar.index import Identity, Record, State
from dicombar.pixels import Frames, Image, count_frames, digest_of
from dicombar.workflows.kinds import computable
from dicombar.workflows.workers import claim_memory

_MODALITY, _PATIENT_ID = 0x00080060, 0x00100020
_STUDY, _SERIES, _INSTANCE = 0x0020000D, 0x0020000E, 0x00080018
_BYTES_PER_PIXEL = 16  # a frame and its intermediates


def examine(
    image: Image,
    path: str,
    stamp: str,
    kinds: Sequence[Kind],
    known: Record | None = None,
    *,
    trust_header: bool = False,
) -> tuple[Record, Block | None]:
    """The file's record, with `kinds` and all kinds that it had; and the block found in the file.

    Pixels are decoded unless `known` already vouches for them, or the header is trusted.
    """
    embedded = _readable_block(image.dicom)
    wanted = set(map(Scheme.of, kinds))
    earlier = known.block if known else None
    unchecked = 0
    if (
        known
        and earlier
        and known.stamp == stamp
        and not known.unchecked
        and wanted <= earlier.codes.keys()
    ):
        block = earlier
    elif trust_header and embedded and wanted <= embedded.codes.keys() and _fits(embedded, image):
        block, unchecked = _keeping(embedded, earlier), 2**embedded.frames - 1
    else:
        had = [scheme for each in (embedded, earlier) if each for scheme in each.codes]
        block = measure(image.frames, [*dict.fromkeys([*kinds, *computable(had)])])
        block = _keeping(_keeping(block, embedded), earlier)
    state = State.TAGGED if block == embedded else State.INDEXED
    return Record(path, stamp, state, "", identify(image.dicom), block, unchecked), embedded


def measure(frames: Frames, kinds: Sequence[Kind], numbers: Sequence[int] | None = None) -> Block:
    """The block of these frames, or of all, from their pixels."""
    claim_memory(frames.shape[0] * frames.shape[1] * _BYTES_PER_PIXEL)
    rows = []
    for number in numbers or range(1, frames.count + 1):
        grey = frames.grey(number)
        rows.append((digest_of(grey), *encode(grey, kinds)))
    digests, *codes = map(b"".join, zip(*rows, strict=True))
    return Block(digests, dict(zip(map(Scheme.of, kinds), codes, strict=True)))


def stale_frames(block: Block, frames: Frames, numbers: Sequence[int]) -> list[int]:
    """Those of the numbered frames whose pixels are not what the block describes."""
    if block.frames != frames.count:
        return list(numbers)
    fresh = measure(frames, computable(block.codes), numbers)
    return [
        number
        for n, number in enumerate(numbers, 1)
        if fresh.digest(n) != block.digest(number)
        or any(fresh.code(scheme, n) != block.code(scheme, number) for scheme in fresh.codes)
    ]


def identify(dicom: DicomFile | None) -> Identity:
    if dicom is None:
        return Identity()
    # With no patient ID, the study is all that tells patients apart.
    study = dicom.text(_STUDY)
    patient = dicom.text(_PATIENT_ID) or study
    return Identity(
        dicom.text(_MODALITY).upper(),
        patient and xxhash.xxh3_64_hexdigest(patient.encode()),
        study,
        dicom.text(_SERIES),
        dicom.text(_INSTANCE),
    )


def _readable_block(dicom: DicomFile | None) -> Block | None:
    try:
        return read_block(dicom) if dicom else None
    except BlockError:
        return None


def _fits(block: Block, image: Image) -> bool:
    """A block copied into a derived image often gives itself away by its number of frames."""
    return image.dicom is not None and block.frames == count_frames(image.dicom)


def _keeping(block: Block, other: Block | None) -> Block:
    """`block`, and the other's further kinds if both are of the same pixels."""
    if other is None or other.digests != block.digests:
        return block
    return block._replace(codes={**other.codes, **block.codes})
