"""What a JPEG or JPEG 2000 stream says of itself, where that decides what its decoder returns."""

from collections.abc import Iterator
from typing import NamedTuple

START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"

_LOSSLESS_FRAME, _APP0, _APP14 = 0xC3, 0xE0, 0xEE
_FRAMES = (0xC0, 0xC1, 0xC2, _LOSSLESS_FRAME, 0xC9, 0xCA)
_CODESTREAM = b"\xff\x4f\xff\x51"  # the markers SOC and SIZ
_FIRST_COMPONENT = 42  # its depth, then its sampling across and down (ITU-T T.800 A.5.1)


class JpegHeader(NamedTuple):
    lossless: bool
    ycbcr: bool
    """Whether the stream shows its colours to be YCbCr: by a marker, or by subsampling them."""


def read_jpeg_header(data: bytes) -> JpegHeader:
    lossless = ycbcr = False
    for marker, body in _segments(data):
        if marker in _FRAMES:
            lossless = marker == _LOSSLESS_FRAME
            ycbcr |= len(set(body[7::3])) > 1
        elif marker == _APP0:
            ycbcr |= body.startswith(b"JFIF\0")
        elif marker == _APP14:
            ycbcr |= body.startswith(b"Adobe") and body[11:12] == b"\1"
    return JpegHeader(lossless, ycbcr)


def codestream_of(data: bytes) -> bytes:
    """JPEG 2000 without the JP2 boxes, which PS3.5 A.4.4 forbids and some writers add."""
    return data[max(0, data.find(_CODESTREAM)) :]


def has_subsampled_colour(jpeg_2000: bytes) -> bool:
    across = codestream_of(jpeg_2000)[_FIRST_COMPONENT + 1 : _FIRST_COMPONENT + 9 : 3]
    return len(set(across)) > 1


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Those before the first scan (ITU-T T.81 B.1.1). Like libjpeg, it skips stray bytes."""
    at = 2
    while (at := data.find(0xFF, at, -3)) >= 0 and not data.startswith(START_OF_SCAN, at):
        if data[at + 1] in (0x00, 0xFF):
            at += 1
            continue
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        yield data[at + 1], data[at + 4 : end]
        at = end
