"""Decode one frame of encapsulated pixel data (PS3.5 annex A.4), with imagecodecs."""

import itertools
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from dicombar.errors import DamagedFileError
from dicombar.files import DicomFile
from dicombar.files.elements import Span
from dicombar.pixels.layout import Layout
from dicombar.pixels.native import arrange

Codec = Callable[[bytes, Layout], NDArray[Any]]

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_YCBCR_MARKER = re.compile(rb"JFIF\0|Adobe.{6}\x01", re.DOTALL)


def compressed_reader(
    dicom: DicomFile, fragments: list[Span], layout: Layout
) -> Callable[[int], NDArray[Any]]:
    """A function from a frame's index to its samples."""
    if dicom.syntax not in _CODECS:
        raise DamagedFileError(f"cannot be decoded: compressed, in syntax {dicom.syntax[:64]!r}")
    codec = _CODECS[dicom.syntax]
    frames = _group_by_frame(dicom, fragments[1:], layout.frames)

    def read(index: int) -> NDArray[Any]:
        data = b"".join([dicom.read(start, end - start) for _, start, end in frames[index]])
        samples = codec(data, layout)
        if samples.squeeze().shape != tuple(n for n in layout.shape if n > 1):
            raise ValueError(f"the stream holds {samples.shape}, the header says {layout.shape}")
        return samples.reshape(layout.shape).astype(layout.dtype, copy=False)

    return read


def is_decodable(syntax: str) -> bool:
    """Whether pixel data in this compressed syntax can be read."""
    return syntax in _CODECS


def yields_rgb(syntax: str, layout: Layout) -> bool:
    """Whether the decoder itself undoes the colour transform that the header names."""
    codec = _CODECS.get(syntax)
    if codec is _jpeg_xl and layout.photometric == "YBR_FULL_422":
        return True
    return codec in (_lossy_jpeg, _repacked_jpeg) or layout.photometric in ("YBR_ICT", "YBR_RCT")


def _group_by_frame(dicom: DicomFile, fragments: list[Span], frames: int) -> list[list[Span]]:
    """Offset tables are optional and sometimes wrong; but every frame starts with one signature."""
    fragments = [span for span in fragments if span[2] > span[1]]
    if len(fragments) == frames:
        starts = list(range(frames))
    elif frames == 1:
        starts = [0] if fragments else []
    else:
        heads = [dicom.read(start, 3) for _, start, _ in fragments]
        starts = [index for index, head in enumerate(heads) if head == heads[0]]
    if len(starts) < frames:
        raise DamagedFileError(f"cut short: the pixel data has {len(starts)} of {frames} frames")
    return [fragments[a:b] for a, b in itertools.pairwise([*starts, len(fragments)])]


def _room_for(layout: Layout) -> memoryview:
    """An output buffer, so that a stream cannot claim more memory than its header allows."""
    return np.empty(layout.size * max(2, layout.dtype.itemsize), np.uint8).data


def _end_of_image(data: bytes) -> int:
    end = data.rfind(_END_OF_IMAGE)
    if end < 0 or data.find(_START_OF_SCAN, end) >= 0:
        raise ValueError("the JPEG stream is cut short")
    return end


def _jpeg(data: bytes, layout: Layout, **colours: str) -> NDArray[Any]:
    """libjpeg paints the missing part of a stream mid-grey and reports nothing."""
    end = _end_of_image(data)
    samples: NDArray[Any] = imagecodecs.jpeg_decode(data, out=_room_for(layout), **colours)
    if int(samples.flat[-1]).bit_count() == 1:  # 2**(precision - 1) is that grey
        # A whole stream never reads past its end, so what is appended cannot change it.
        longer = data[:end] + bytes(range(1, 255)) * 4 + _END_OF_IMAGE
        if not np.array_equal(samples, imagecodecs.jpeg_decode(longer, **colours)):
            raise ValueError("the JPEG stream is cut short")
    return samples


def _lossy_jpeg(data: bytes, layout: Layout) -> NDArray[Any]:
    if layout.samples == 1:
        samples = _jpeg(data, layout)
    else:
        # With no marker to say otherwise, libjpeg takes any three components for YCbCr.
        marked = _YCBCR_MARKER.search(data, 0, data.find(_START_OF_SCAN))
        stored = {"colorspace": "RGB"} if layout.photometric == "RGB" and not marked else {}
        samples = _jpeg(data, layout, outcolorspace="RGB", **stored)
    if layout.dtype.kind == "u" and layout.bits_stored < 8 * samples.itemsize:
        samples = np.minimum(samples, 2**layout.bits_stored - 1)  # ringing must not wrap round
    return samples


def _lossless_jpeg(data: bytes, layout: Layout) -> NDArray[Any]:
    unconverted = {"colorspace": "RGB", "outcolorspace": "RGB"} if layout.samples > 1 else {}
    return _jpeg(data, layout, **unconverted)


def _jpeg_ls(data: bytes, layout: Layout) -> NDArray[Any]:
    _end_of_image(data)  # CharLS can spin for seconds on a stream that has none
    return np.asarray(imagecodecs.jpegls_decode(data, out=_room_for(layout)))


def _jpeg_2000(data: bytes, layout: Layout) -> NDArray[Any]:
    """HTJ2K too: OpenJPH is quicker, but takes half a stream, and wraps lossy values round."""
    return np.asarray(imagecodecs.jpeg2k_decode(data, out=_room_for(layout)))


def _jpeg_xl(data: bytes, layout: Layout) -> NDArray[Any]:
    return np.asarray(imagecodecs.jpegxl_decode(data, out=_room_for(layout)))


def _repacked_jpeg(data: bytes, layout: Layout) -> NDArray[Any]:
    """JPEG XL restores the JPEG stream bit for bit, but would round its pixels differently."""
    return _lossy_jpeg(bytes(imagecodecs.jpegxl_decode_jpeg(data)), layout)


def _rle(data: bytes, layout: Layout) -> NDArray[Any]:
    """A PackBits segment for each byte of each colour, most significant first (PS3.5 annex G)."""
    count, *offsets = np.frombuffer(data, "<u4", 16).tolist()
    width, pixels = layout.dtype.itemsize, layout.rows * layout.columns
    if count != layout.samples * width:
        raise ValueError(f"{count} RLE segments do not fit the header")
    planes = np.empty((layout.samples, pixels, width), np.uint8)
    for index, (start, end) in enumerate(itertools.pairwise([*offsets[:count], len(data)])):
        # Encoders pad: a segment may decode to a little more than its plane.
        plane = imagecodecs.packbits_decode(data[start:end], out=pixels + layout.rows + 128)
        if layout.bits_allocated == 1 and len(plane) < pixels:
            return _bare(plane, layout)
        if len(plane) < pixels:
            raise ValueError("an RLE segment is cut short")
        planes[index // width, :, -1 - index % width] = np.frombuffer(plane, np.uint8, pixels)
    return arrange(planes.view(layout.dtype), replace(layout, planar=layout.samples > 1))


def _deflated(data: bytes, layout: Layout) -> NDArray[Any]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    return _bare(inflater.decompress(data, layout.size * layout.dtype.itemsize), layout)


def _bare(data: bytes, layout: Layout) -> NDArray[Any]:
    if layout.bits_allocated == 1:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return arrange(bits[: layout.size], layout)
    return arrange(np.frombuffer(data, layout.dtype, layout.size), layout)


_CODECS: dict[str, Codec] = {
    f"1.2.840.10008.1.2.{suffix}": codec
    for codec, suffixes in (
        (_bare, "1.98"),
        (_lossy_jpeg, "4.50 4.51 4.53 4.55"),
        (_lossless_jpeg, "4.57 4.70"),
        (_jpeg_ls, "4.80 4.81"),
        (_jpeg_2000, "4.90 4.91 4.92 4.93 4.201 4.202 4.203"),
        (_jpeg_xl, "4.110 4.112"),
        (_repacked_jpeg, "4.111"),
        (_rle, "5"),
        (_deflated, "8.1"),
    )
    for suffix in suffixes.split()
}
