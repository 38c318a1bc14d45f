import numpy as np
import pytest
from skimage.transform import radon

from dicombar.barcodes.radon import _QUARTER_WAVE, BINS, project
from dicombar.barcodes.thumbnail import make_thumbnail

SPACING = np.sqrt(2) / 4
UNIT = 2**24


def reference(picture, angles):
    """scikit-image's projections, read at our bins."""
    theta = np.arange(angles) * 180 / angles
    sinogram = radon(picture.astype(float), theta, circle=False, preserve_range=True).T
    rays = np.arange(sinogram.shape[1]) - sinogram.shape[1] // 2
    bins = (np.arange(BINS) - (BINS - 1) / 2) * SPACING
    # It turns the picture about pixel (16, 16), and we about its middle.
    shifts = (np.cos(np.radians(theta)) - np.sin(np.radians(theta))) / 2
    pairs = zip(shifts, sinogram, strict=True)
    return np.array([np.interp(bins, rays + shift, row) for shift, row in pairs])


@pytest.mark.parametrize("angles", [4, 8, 16, 32])
@pytest.mark.parametrize("background", [0, 2**22], ids=["black corners", "bright corners"])
def test_projections_agree_with_scikit_image(phantom, angles, background):
    picture = make_thumbnail(phantom(200, 200)).halved() + background
    expected = reference(picture, angles)
    error = abs(project(picture, angles) / UNIT - expected) / expected.max()
    assert error.mean() < 0.004
    assert error.max() < 0.05


def test_every_projection_keeps_the_mass_corners_included():
    picture = np.ones((32, 32), np.int64)
    masses = project(picture, 32).sum(axis=1) * SPACING / UNIT
    np.testing.assert_allclose(masses, picture.sum(), rtol=0.005)


def test_mirroring_reverses_the_order_of_angles(phantom):
    picture = make_thumbnail(phantom(90, 70)).halved()
    assert (project(picture[:, ::-1], 32)[1:] == project(picture, 32)[:0:-1]).all()


def test_the_cosine_table():
    assert list(_QUARTER_WAVE) == np.rint(2**14 * np.cos(np.arange(17) * np.pi / 32)).tolist()
