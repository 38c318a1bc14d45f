import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from dicombar.rois import Region
from dicombar.rois.raster import fill
from tests.rois.scenes import SHAPE, block, rectangle

CENTRES = np.indices(SHAPE)[::-1].reshape(2, -1).T
quarters = st.integers(-40, 160).map(lambda n: n / 4)


def filled(*rings):
    patch = fill([np.array(ring, float) for ring in rings], SHAPE)
    return Region(1, *patch).full_mask(SHAPE) if patch else np.zeros(SHAPE, bool)


@given(st.lists(st.tuples(quarters, quarters), min_size=3, max_size=9))
def test_any_polygon_agrees_with_scikit_image(ring):
    expected = points_in_poly(CENTRES, ring).reshape(SHAPE)
    ours = filled(ring)
    assert not (expected & ~ours).any()
    if expected.any():  # scikit-image leaves out some centres on an edge that is gone over twice
        a, b = np.array(ring), np.roll(ring, -1, axis=0)
        for point in CENTRES[(ours & ~expected).ravel()]:
            (x, y), (dx, dy) = (point - a).T, (b - a).T
            assert (x * dy == y * dx).any()


def test_a_ring_in_a_ring_is_a_hole_and_a_third_an_island():
    rings = rectangle(1.5, 1.5, 20.5, 20.5), rectangle(4.5, 4.5, 15.5, 15.5)
    expected = block(2, 2, 20, 20) ^ block(5, 5, 15, 15) ^ block(8, 8, 9, 9)
    assert np.array_equal(filled(*rings, rectangle(7.5, 7.5, 9.5, 9.5)), expected)


def test_a_keyhole_is_a_hole():
    outer, inner = rectangle(1.5, 1.5, 20.5, 20.5), rectangle(4.5, 6.5, 15.5, 15.5)
    ring = [*outer, outer[0], *inner, inner[0]]
    assert np.array_equal(filled(ring), block(2, 2, 20, 20) ^ block(5, 7, 15, 15))


def test_centres_on_the_path_are_inside_despite_rounding():
    assert np.array_equal(filled(rectangle(2.004, 3.01, 8.99, 6.995)), block(2, 3, 9, 7))


def test_what_holds_no_centre_gets_the_pixels_it_passes():
    assert np.array_equal(filled(rectangle(4.1, 5.6, 4.3, 5.8)), block(4, 6, 4, 6))
    assert np.array_equal(filled([(2.2, 5.3), (9.1, 5.3)]), block(2, 5, 9, 5))
    assert np.array_equal(filled([(0, 0), (23, 23)]), np.eye(*SHAPE, dtype=bool))
    assert filled([(0, 0), (20, 7)]).any(axis=0).sum() == 21


def test_the_work_is_bounded_by_the_image():
    assert filled(rectangle(-4e9, -4e9, 4e9, 4e9)).all()
    assert not filled(rectangle(40, 0, 50, 9)).any()
