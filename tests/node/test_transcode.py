import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless

from dicombar.node.transcode import transcode
from dicombar.pixels import open_image
from tests.node.peers import EXPLICIT, IMPLICIT, image

FILES = [
    "CT_small.dcm",
    "MR_small_implicit.dcm",
    "MR_small_bigendian.dcm",
    "MR_small_RLE.dcm",
    "MR_small_jp2klossless.dcm",
    "MR_small_jpeg_ls_lossless.dcm",
    "SC_rgb_jpeg_dcmtk.dcm",
    "SC_rgb_rle_16bit_2frame.dcm",
    "SC_rgb_small_odd_big_endian.dcm",
    "SC_rgb_small_odd_jpeg.dcm",
    "examples_jpeg2k.dcm",
    "examples_ybr_color.dcm",
    "image_dfl.dcm",
    "rtdose_expb.dcm",
    "test-SR.dcm",
]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT])
@pytest.mark.parametrize("name", FILES)
def test_pydicom_finds_the_same_values_in_the_copy(name, syntax, tmp_path):
    source = shutil.copy(get_testdata_file(name, download=False), tmp_path)
    transcode(source, str(tmp_path / "copy"), syntax)
    before, after = pydicom.dcmread(source), pydicom.dcmread(tmp_path / "copy")
    assert after.file_meta.TransferSyntaxUID == syntax
    assert after.original_encoding == (syntax == IMPLICIT, True)
    may_change = ("PixelData", "PhotometricInterpretation", "PlanarConfiguration")
    for element in before:
        if element.tag.element and not element.is_private and element.keyword not in may_change:
            assert after[element.tag].value == element.value
    if "PixelData" in before:
        with open_image(source) as opened:
            frames = [opened.frames.stored(n + 1) for n in range(opened.frames.count)]
        assert np.array_equal(after.pixel_array, np.squeeze(frames))


def test_single_bits_are_packed_across_frames(tmp_path):
    masks = np.random.default_rng(0).integers(0, 2, (3, 5, 5), np.uint8)
    dataset = image(size=5, NumberOfFrames=3, BitsAllocated=1, BitsStored=1, HighBit=0)
    streams = [imagecodecs.jpeg2k_encode(each, codecformat="j2k", level=0) for each in masks]
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate(streams), JPEG2000Lossless
    dataset.save_as(tmp_path / "source", enforce_file_format=True)
    transcode(str(tmp_path / "source"), str(tmp_path / "copy"), EXPLICIT)
    assert pydicom.dcmread(tmp_path / "copy").PixelData == pydicom.pixels.pack_bits(masks.ravel())
