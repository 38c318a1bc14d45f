import contextlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dicombar.block import StoredRegion
from dicombar.block.regions import pack_regions, unpack_regions
from dicombar.errors import BlockError
from dicombar.rois import Region

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)).filter(np.any)


@given(masks, st.text(max_size=9), st.integers(-5, 2**40))
def test_a_region_comes_back_as_it_went(mask, label, number):
    region = StoredRegion.of(Region(2, 3, 4, mask, "seg", "ab" * 8, number, label), (20, 20))
    assert unpack_regions(pack_regions([region] * 2), frames=2) == (region,) * 2
    assert np.array_equal(region.mask(), mask)


@given(st.lists(st.sampled_from([1, 65534, 65535, 65536, 131070, 131071]), min_size=2, max_size=4))
def test_long_runs_are_continued(lengths):
    mask = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)[np.newaxis]
    assert np.array_equal(StoredRegion.of(Region(1, 0, 0, mask), mask.shape).mask(), mask)


@given(masks, st.data())
def test_a_damaged_record_is_refused_or_still_makes_sense(mask, data):
    packed = bytearray(pack_regions([StoredRegion.of(Region(1, 0, 0, mask), (12, 12))]))
    packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(BlockError):
        for region in unpack_regions(bytes(packed[: data.draw(st.integers(1, 400))]), frames=1):
            left, top, width, height = region.box
            assert region.mask().shape == (height, width)
            assert left + width <= region.shape[1] and top + height <= region.shape[0]
