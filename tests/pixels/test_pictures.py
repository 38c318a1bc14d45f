"""PNG, JPEG and TIFF files, and arrays."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from dicombar.errors import DamagedFileError, NotDicomError, UsageError
from dicombar.pixels import open_image
from tests.builders import colour_picture, picture, save
from tests.pixels.frames import bt601, greys

BYTES = picture(top=255)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA"])
def test_every_way_to_save_a_grey_picture_gives_that_grey(tmp_path, form, mode):
    Image.fromarray(BYTES).convert(mode).save(tmp_path / "any.name", form)
    assert_array_equal(greys(tmp_path / "any.name"), [BYTES])


@pytest.mark.parametrize(("form", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_sixteen_bits_are_kept(tmp_path, form, dtype):
    Image.fromarray(picture().astype(dtype)).save(tmp_path / "deep", form)
    assert_array_equal(greys(tmp_path / "deep"), [picture()])


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_tiff_may_say_that_zero_is_white(tmp_path, dtype):
    def grey(values, photometric):
        stream = imagecodecs.tiff_encode(values.astype(dtype), photometric=photometric)
        return greys(save(tmp_path / "a.tif", stream))

    assert_array_equal(grey(255 - BYTES, "miniswhite"), grey(BYTES, "minisblack"))


def test_the_pages_of_a_tiff_are_frames(tmp_path):
    first, *rest = pages = [Image.fromarray(picture(n)) for n in range(3)]
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    assert_array_equal(greys(tmp_path / "pages.tif"), pages)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF"])
def test_a_picture_is_turned_as_its_exif_says(tmp_path, form):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(BYTES)).save(tmp_path / "turned", form, exif=exif)
    with open_image(tmp_path / "turned") as image:
        assert image.frames.shape == BYTES.shape
        assert np.abs(image.frames.grey(1) - BYTES.astype(int)).mean() < 4


@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF"])
def test_half_a_picture_is_damaged(tmp_path, form):
    path = tmp_path / "half"
    Image.fromarray(picture(shape=(200, 200), top=255)).save(path, form)
    with pytest.raises(DamagedFileError, match="cannot be decoded"):
        greys(save(path, path.read_bytes()[: path.stat().st_size // 2]))


def test_an_empty_dcm_file_is_damaged_and_other_files_are_not_dicom(tmp_path):
    with pytest.raises(DamagedFileError, match="empty"):
        greys(save(tmp_path / "empty.DCM", b""))
    with pytest.raises(NotDicomError):
        greys(save(tmp_path / "empty.txt", b""))


def test_arrays_are_read_as_pydicom_shapes_them():
    assert_array_equal(greys(np.stack([BYTES, BYTES[::-1]])), [BYTES, BYTES[::-1]])
    assert_array_equal(greys(colour_picture()), [bt601(colour_picture())])
    assert_array_equal(greys(BYTES[..., None]), [BYTES])
    assert_array_equal(greys(np.stack([BYTES, BYTES[::-1]])[..., None]), [BYTES, BYTES[::-1]])
    assert_array_equal(greys(BYTES > 99), [BYTES > 99])


@pytest.mark.parametrize(
    "array", [*map(np.zeros, [5, (0, 5), (5,) * 5, (9, 9, 2)]), np.full((2, 2), "a")]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(UsageError, match="is no image"):
        greys(array)
