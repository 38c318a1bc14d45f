import subprocess
import sys

import numpy as np
import pytest

from dicombar.errors import UsageError
from dicombar.rois import region_from_box, region_from_mask
from tests.rois.scenes import SHAPE, block


@pytest.mark.parametrize(
    ("box", "pixels"),
    [
        ((2, 3, 4, 5), (2, 3, 5, 7)),
        ((-4, 20, 6, 1e300), (0, 20, 1, 23)),
        ((1.6, 1.4, 2, 2), (2, 1, 3, 2)),
        ((5.1, 6.6, 0.2, 0.2), (5, 6, 5, 6)),
    ],
)
def test_a_box_holds_the_centres_inside_it_and_at_least_one(box, pixels):
    assert region_from_box(*box, SHAPE, 2) == region_from_mask(block(*pixels), SHAPE, 2)


@pytest.mark.parametrize(
    ("box", "cause"),
    [((32, 0, 4, 4), "outside the 32×24"), ((1, 1, 0, 4), "no area"), ((np.nan, 1, 1, 1), "area")],
)
def test_a_useless_box_is_refused(box, cause):
    with pytest.raises(UsageError, match=cause):
        region_from_box(*box, SHAPE)


def test_a_mask_is_cropped_and_a_stack_gives_its_frame():
    region = region_from_mask([block(0, 0, 1, 1), block(4, 2, 6, 3)], SHAPE, 2)
    assert (region.frame, region.top, region.left, region.mask.shape) == (2, 2, 4, (2, 3))


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.zeros(SHAPE), "empty"), (np.ones((32, 24)), "24×32 but the image"), ("x", "booleans")],
)
def test_a_useless_mask_is_refused(mask, cause):
    with pytest.raises(UsageError, match=cause):
        region_from_mask(mask, SHAPE)


def test_heavy_libraries_are_not_imported_until_needed():
    script = """
import sys, dicombar.rois
assert "pydicom" not in sys.modules
from dicombar.rois import *
import dicombar.rois.seg, dicombar.rois.sr, dicombar.rois.rtstruct, dicombar.rois.table
assert not {"nibabel", "highdicom", "scipy", "skimage"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
