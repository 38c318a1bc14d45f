"""Encapsulated pixel data, whole and damaged."""

import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate, encapsulate_extended, generate_frames

from dicombar.errors import DamagedFileError
from tests.builders import colour_picture, new_dataset, picture
from tests.pixels.frames import grey_of

JPEG_XL_LOSSLESS, JPEG_XL_FROM_JPEG = "1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111"


def rle(frame):
    dataset = new_dataset(frame)
    dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
    return next(generate_frames(dataset.PixelData, number_of_frames=1))


def lossless_jpeg(frame):
    colours = {"colorspace": "RGB", "outcolorspace": "RGB"} if frame.ndim == 3 else {}
    return imagecodecs.jpeg8_encode(
        frame, lossless=True, bitspersample=8 * frame.itemsize, **colours
    )


LOSSLESS = {
    "JPEG": (uid.JPEGLosslessSV1, lossless_jpeg),
    "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "JPEG 2000": (uid.JPEG2000Lossless, lambda f: imagecodecs.jpeg2k_encode(f, codecformat="J2K")),
    "JP2": (uid.JPEG2000Lossless, lambda f: imagecodecs.jpeg2k_encode(f, codecformat="JP2")),
    "HTJ2K": (uid.HTJ2KLossless, lambda f: imagecodecs.htj2k_encode(f, reversible=True)),
    "JPEG XL": (JPEG_XL_LOSSLESS, lambda f: imagecodecs.jpegxl_encode(f, lossless=True, effort=1)),
    "RLE": (uid.RLELossless, rle),
    "uncompressed": ("1.2.840.10008.1.2.1.98", np.ndarray.tobytes),
    "deflated": ("1.2.840.10008.1.2.8.1", lambda f: zlib.compress(f.tobytes(), wbits=-15)),
}
CODECS = LOSSLESS | {
    "baseline JPEG": (uid.JPEGBaseline8Bit, lambda f: imagecodecs.jpeg8_encode(f, 95)),
}
FRAMES = {
    "8 bits": np.stack([picture(n, top=255) for n in range(3)]),
    "16 bits": np.stack([picture(n, top=65535) for n in range(3)]),
    "colour": np.stack([colour_picture(n) for n in range(3)]),
}


@pytest.mark.parametrize("depth", FRAMES)
@pytest.mark.parametrize("codec", LOSSLESS)
def test_lossless_syntaxes_give_the_grey_of_the_uncompressed_file(tmp_path, codec, depth):
    (syntax, encode), frames = LOSSLESS[codec], FRAMES[depth]
    grey = grey_of(tmp_path, frames, syntax=syntax, streams=[*map(encode, frames)])
    assert_array_equal(grey, grey_of(tmp_path, frames), strict=True)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG-LS", "JPEG XL"])
def test_codecs_with_no_sign_carry_signed_pixels(tmp_path, codec):
    (syntax, encode), signed = LOSSLESS[codec], picture().astype("i2") - 2000
    grey = grey_of(tmp_path, signed, syntax=syntax, streams=[encode(signed.view("u2"))])
    assert_array_equal(grey, picture())


def test_twelve_bit_jpeg_xl_is_not_stretched(tmp_path):
    stream = imagecodecs.jpegxl_encode(picture(), lossless=True, bitspersample=12, effort=1)
    grey = grey_of(
        tmp_path, picture(), syntax=JPEG_XL_LOSSLESS, streams=[stream], BitsStored=12, HighBit=11
    )
    assert_array_equal(grey, picture())


@pytest.mark.parametrize(
    ("depth", "photometric"), [("8 bits", "MONOCHROME2"), ("colour", "YBR_FULL_422")]
)
def test_a_jpeg_recompressed_as_jpeg_xl_keeps_its_grey(tmp_path, depth, photometric):
    def grey(syntax, stream):
        return grey_of(
            tmp_path, frame, syntax=syntax, streams=[stream], PhotometricInterpretation=photometric
        )

    frame = FRAMES[depth][0]
    jpeg = imagecodecs.jpeg8_encode(frame, 90)
    recompressed = imagecodecs.jpegxl_encode_jpeg(jpeg)
    assert_array_equal(grey(JPEG_XL_FROM_JPEG, recompressed), grey(uid.JPEGBaseline8Bit, jpeg))


@pytest.mark.parametrize("table", ["basic", "none", "extended"])
@pytest.mark.parametrize("codec", ["JPEG", "JPEG-LS", "JPEG 2000", "HTJ2K", "JPEG XL"])
def test_frames_are_found_among_fragments(tmp_path, codec, table):
    (syntax, encode), frames = LOSSLESS[codec], FRAMES["16 bits"]
    streams = [*map(encode, frames)]
    if table == "extended":
        keywords = "PixelData", "ExtendedOffsetTable", "ExtendedOffsetTableLengths"
        attributes = dict(zip(keywords, encapsulate_extended(streams), strict=True))
    else:
        attributes = {"PixelData": encapsulate(streams, 3, has_bot=table == "basic")}
    grey = grey_of(tmp_path, frames, syntax=syntax, streams=streams, **attributes)
    assert_array_equal(grey, frames)


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut", "cut and closed"])
@pytest.mark.parametrize("depth", ["8 bits", "colour"])
@pytest.mark.parametrize("codec", CODECS)
def test_half_a_stream_is_no_picture(tmp_path, codec, depth, ending):
    (syntax, encode), frame = CODECS[codec], np.tile(FRAMES[depth][0].T, (3, 3)).T.copy()
    stream = encode(frame)
    with pytest.raises(DamagedFileError, match="cannot be decoded"):
        grey_of(tmp_path, frame, syntax=syntax, streams=[stream[: len(stream) // 2] + ending])


def test_a_whole_jpeg_may_end_in_the_grey_of_a_missing_part(tmp_path):
    frame = np.pad(picture(top=255), (0, 24), constant_values=128)
    grey = grey_of(tmp_path, frame, syntax=uid.JPEGLosslessSV1, streams=[lossless_jpeg(frame)])
    assert_array_equal(grey, frame)


@pytest.mark.parametrize("shape", [(40, 48), (24, 40), (480, 400)])
@pytest.mark.parametrize("codec", ["JPEG", "JPEG-LS", "JPEG 2000", "JPEG XL"])
def test_a_stream_of_another_size_is_refused(tmp_path, codec, shape):
    syntax, encode = LOSSLESS[codec]
    with pytest.raises(DamagedFileError, match="cannot be decoded"):
        grey_of(tmp_path, picture(), syntax=syntax, streams=[encode(picture(shape=shape))])


def test_missing_frames_are_counted(tmp_path):
    frames = FRAMES["8 bits"]
    with pytest.raises(DamagedFileError, match="2 of 3 frames"):
        grey_of(tmp_path, frames, syntax=uid.RLELossless, streams=[*map(rle, frames[:2])])
