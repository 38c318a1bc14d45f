import numpy as np
import pytest

from dicombar.barcodes import KINDS, encode, encode_region

ALL = list(KINDS.values())
ORDINARY = [kind for kind in ALL if not kind.regions_only]


def box(height, width):
    return np.ones((height, width), bool)


@pytest.mark.parametrize(
    ("top", "left", "shape", "window"),
    [
        (40, 60, (41, 80), np.s_[30:91, 40:160]),
        (3, 170, (40, 30), np.s_[0:53, 163:200]),
        (70, 90, (1, 1), np.s_[68:73, 88:93]),
    ],
)
def test_ordinary_kinds_see_the_box_and_a_margin(phantom, top, left, shape, window):
    grey = phantom(150, 200)
    crop = grey[window]
    expected = encode(crop - crop.min(), ORDINARY)
    assert encode_region(grey, top, left, box(*shape), ORDINARY) == expected


def test_a_box_and_the_outline_in_it_agree(phantom):
    grey, outline = phantom(150, 200), np.tri(50, dtype=bool)
    assert encode_region(grey, 40, 60, outline, ORDINARY) == encode_region(
        grey, 40, 60, box(50, 50), ORDINARY
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [(1, 1), (1, 30), (30, 1), (90, 700)])
def test_any_region_gives_the_stated_length(phantom, frame):
    grey = phantom(*frame)
    corners = np.zeros(frame, bool)
    corners[0, 0] = corners[-1, -1] = True
    for mask in (box(1, 1), box(1, frame[1]), box(*frame), corners):
        codes = encode_region(grey, 0, 0, mask, ALL)
        assert [8 * len(code) for code in codes] == [kind.bits for kind in ALL]


def test_neither_offset_nor_scale_nor_place_changes_a_bit(phantom):
    grey, outline = phantom(150, 200), np.tri(50, dtype=bool)
    other = np.pad(grey.astype(np.uint32) * 1001 + 77, ((9, 0), (5, 3)))
    assert encode_region(other, 49, 65, outline, ALL) == encode_region(grey, 40, 60, outline, ALL)
