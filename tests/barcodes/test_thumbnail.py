import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from dicombar.barcodes.thumbnail import SIDE, WHITE, area_sums, make_thumbnail

SHAPES = [(1, 1), (1, 70), (3, 5), (32, 32), (63, 65), (64, 64), (128, 192), (131, 77), (300, 2)]


def overlaps(length):
    """How much of each pixel lies in each cell, in 64ths, as Python integers."""
    cell, pixel = np.indices((SIDE, length))
    end = np.minimum((cell + 1) * length, (pixel + 1) * SIDE)
    return np.maximum(end - np.maximum(cell * length, pixel * SIDE), 0).astype(object)


def exact_sums(grey):
    return overlaps(grey.shape[0]) @ grey.astype(object) @ overlaps(grey.shape[1]).T


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("shape", SHAPES)
def test_area_sums_are_exact(shape, dtype):
    grey = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    assert area_sums(grey).tolist() == exact_sums(grey).tolist()


def test_levels_are_rounded_shares_of_the_brightest_cell(phantom):
    sums = exact_sums(phantom(45, 83))
    peak = sums.max()
    expected = [[round(Fraction(value * WHITE, peak)) for value in row] for row in sums]
    assert make_thumbnail(phantom(45, 83)).levels.tolist() == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("shape", [(64 * 257, 3), (64 * 257 + 1, 3), (65, 20_000), (4099, 4097)])
def test_the_largest_values_do_not_overflow(shape, dtype):
    top = np.iinfo(dtype).max
    grey = np.broadcast_to(dtype(top), shape)
    assert (area_sums(grey) == top * grey.size).all()


def test_sums_too_large_for_a_float_give_the_same_levels(phantom):
    grey = phantom(2003, 1999).astype(np.uint32)
    scaled = grey * np.uint32((2**32 - 1) // grey.max())
    assert area_sums(scaled).max() > 2**53
    assert (make_thumbnail(scaled).levels == make_thumbnail(grey).levels).all()


@pytest.mark.parametrize("shape", [(2001, 2003), (2, 2_000_001), (2_000_001, 2)])
def test_working_memory_is_less_than_the_frame(shape):
    grey = np.ones(shape, np.uint8)
    tracemalloc.start()
    try:
        make_thumbnail(grey)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < grey.nbytes


def test_smoothing_turns_enlarged_steps_into_a_ramp():
    thumbnail = make_thumbnail(np.tile(np.arange(8, dtype=np.uint8), (100, 1)))
    assert (np.diff(thumbnail.levels[0, 4:-4]) == 0).any()
    assert (np.diff(thumbnail.smooth()[0, 4:-4]) > 0).all()
