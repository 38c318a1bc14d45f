"""Copy a stored object into plain little endian, for a destination that refuses its syntax.

Sample values, the SOP Instance UID and our block stay. Memory follows one frame.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pydicom
from pydicom import uid

from dicombar.errors import DicombarError, LimitError
from dicombar.files import DicomFile, open_dicom
from dicombar.files.elements import UNDEFINED_LENGTH
from dicombar.node.meta import read_meta
from dicombar.pixels import DicomFrames
from dicombar.pixels.compressed import compressed_reader, yields_rgb

_FIRST_OF_DATA_SET = 0x00030000
_FRAGMENT_TABLES = (0x7FE00001, 0x7FE00002, 0x7FE00003)
_WORD_SIZES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
_FLOAT_VRS = {0x7FE00008: "OF", 0x7FE00009: "OD"}
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)


def transcode(source: str, target: str, syntax: str) -> None:
    with open(source, "rb") as stored:
        meta = read_meta(stored)
    if not uid.UID(meta.syntax).keyword:
        raise DicombarError("its syntax is unknown")
    implicit = syntax == uid.ImplicitVRLittleEndian
    with open_dicom(source) as dicom, open(target, "wb") as file:
        dicom.walk_to_end()
        tag = dicom.pixel_tag
        dataset = _all_but_pixels(dicom)
        file.write(replace(meta, syntax=syntax).encode())
        if tag is None:
            file.write(_encode(dataset, implicit))
            return
        pixels = _native if dicom.fragments(tag) is None else _decompressed
        length, pieces = pixels(dicom, tag, dataset)
        if length >= UNDEFINED_LENGTH - 1:
            raise LimitError("past a limit: uncompressed, its pixels would be over 4 GiB")
        vr = _FLOAT_VRS.get(tag, "OW" if dataset.get("BitsAllocated", 16) > 8 else "OB")
        file.write(_encode(dataset[:tag], implicit))
        file.write(struct.pack("<HH", *divmod(tag, 0x10000)))
        file.write(b"" if implicit else vr.encode() + bytes(2))
        file.write(struct.pack("<I", length + length % 2))
        file.writelines(pieces)
        file.write(bytes(length % 2))
        file.write(_encode(dataset[tag:], implicit, dataset.get("SpecificCharacterSet")))


def _all_but_pixels(dicom: DicomFile) -> pydicom.Dataset:
    left_out = (dicom.pixel_tag, *_FRAGMENT_TABLES)
    tags = [tag for tag in dicom.spans if tag >= _FIRST_OF_DATA_SET and tag not in left_out]
    encoding = dicom.encoding
    dataset = pydicom.filereader.read_dataset(
        io.BytesIO(dicom.excerpt(tags)), not encoding.explicit, encoding.little_endian
    )
    if not encoding.little_endian:  # pydicom converts numbers, but leaves these as bytes
        for element in dataset.iterall():
            if element.VR in _WORD_SIZES and element.value:
                element.value = _swapped(element.value, _WORD_SIZES[element.VR])
    icons = dataset.get("IconImageSequence") or ()
    if any("PixelData" in icon and icon["PixelData"].is_undefined_length for icon in icons):
        del dataset.IconImageSequence  # a compressed one has no place in a plain syntax
    return dataset


def _native(dicom: DicomFile, tag: int, dataset: pydicom.Dataset) -> tuple[int, Iterable[bytes]]:
    _, start, end = dicom.spans[tag]
    pieces = dicom.chunks(start, end)
    if dicom.encoding.little_endian:
        return end - start, pieces
    word = max(_WORD_SIZES.get(dicom.vr(tag) or "", 1), dataset.get("BitsAllocated", 0) // 8)
    return end - start, (_swapped(piece, word) for piece in pieces)


def _decompressed(
    dicom: DicomFile, tag: int, dataset: pydicom.Dataset
) -> tuple[int, Iterable[bytes]]:
    """Also brings `dataset` into line with the decoded samples (PS3.5 8.2)."""
    layout = DicomFrames(dicom).layout
    # Not DicomFrames.stored, whose conversion of YBR to RGB would change values.
    read = compressed_reader(dicom, dicom.fragments(tag) or [], layout)
    if layout.samples > 1:
        dataset.PlanarConfiguration = 0
        if yields_rgb(dicom.syntax, layout):
            dataset.PhotometricInterpretation = "RGB"
        elif layout.photometric == "YBR_FULL_422":
            dataset.PhotometricInterpretation = "YBR_FULL"
    if dicom.syntax in _ALWAYS_LOSSY:
        dataset.LossyImageCompression = "01"

    def frames() -> Iterator[bytes]:
        for index in range(layout.frames):
            try:
                yield read(index).tobytes()
            except (RuntimeError, ValueError) as error:
                raise DicombarError(f"cannot be decoded: {error}") from error

    length = -(-layout.frames * layout.size * layout.bits_allocated // 8)
    return length, _packed(frames()) if layout.bits_allocated == 1 else frames()


def _packed(frames: Iterable[bytes]) -> Iterator[bytes]:
    """A bit for each byte. Frames follow each other with no padding (PS3.5 8.1.1)."""

    def pack(values: bytes) -> bytes:
        return np.packbits(np.frombuffer(values, np.uint8), bitorder="little").tobytes()

    rest = b""
    for frame in frames:
        values = rest + frame
        whole = len(values) // 8 * 8
        yield pack(values[:whole])
        rest = values[whole:]
    yield pack(rest)


def _encode(dataset: pydicom.Dataset, implicit: bool, charset: str | None = None) -> bytes:
    buffer = pydicom.filebase.DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = implicit, True
    pydicom.filewriter.write_dataset(buffer, dataset, charset or pydicom.charset.default_encoding)
    return buffer.getvalue()


def _swapped(data: bytes, word: int) -> bytes:
    return np.frombuffer(data, f"u{word}").byteswap().tobytes()
