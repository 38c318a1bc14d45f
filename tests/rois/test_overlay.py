import subprocess

import numpy as np
from pydicom.pixels import pack_bits

from dicombar.rois import overlay_regions
from tests.rois import scenes
from tests.rois.scenes import SHAPE, block, with_target


def add_overlay(image, bits, group=0x6000, kind="R", origin=(1, 1), first_frame=None):
    values = [(0x10, "US", bits.shape[-2]), (0x11, "US", bits.shape[-1]), (0x40, "CS", kind)]
    values += [(0x50, "SS", list(origin)), (0x1500, "LO", "Cyst")]
    if first_frame:
        values += [(0x15, "IS", len(bits)), (0x51, "US", first_frame)]
    for number, vr, value in [*values, (0x3000, "OW", pack_bits(bits.astype(np.uint8)))]:
        image.add_new((group, number), vr, value)
    return image


def found(image):
    regions = with_target(image, overlay_regions)
    return {(each.number, each.frame): each.full_mask(SHAPE).tolist() for each in regions}


def test_only_planes_of_type_roi_count():
    image = add_overlay(scenes.image(), block(1, 1, 5, 5), kind="G")
    assert found(image) == {}
    add_overlay(image, block(2, 3, 9, 4), 0x6002)
    assert found(image) == {(2, 1): block(2, 3, 9, 4).tolist()}
    assert with_target(image, overlay_regions)[0].label == "Cyst"


def test_a_plane_is_moved_to_its_origin_and_cut_to_the_image():
    image = add_overlay(scenes.image(), np.ones((5, 7)), origin=(-1, 30))
    assert found(image) == {(1, 1): block(29, 0, 31, 2).tolist()}


def test_frames():
    bits = np.array([block(0, 0, n, 2, (3, 5)) for n in range(2)])
    image = add_overlay(scenes.image(frames=4), bits, first_frame=2)
    assert found(image) == {(1, 2 + n): block(0, 0, n, 2).tolist() for n in range(2)}
    assert len(found(add_overlay(scenes.image(frames=4), bits[0]))) == 4


def test_big_endian(tmp_path, need):
    path = scenes.save(add_overlay(scenes.image(), block(2, 3, 9, 4)), tmp_path / "little.dcm")
    subprocess.run([need("dcmconv"), "+tb", path, tmp_path / "big.dcm"], check=True)
    assert found(tmp_path / "big.dcm") == {(1, 1): block(2, 3, 9, 4).tolist()}


def test_a_short_plane_costs_that_plane():
    image = add_overlay(add_overlay(scenes.image(), block(1, 1, 2, 2)), block(1, 1, 2, 2), 0x6002)
    image[0x60003000].value = b"\xff\xff"
    problems = []
    [region] = with_target(image, lambda target: overlay_regions(target, problems))
    assert (region.number, problems) == (2, ["overlay 1: it has 16 bits for 768 pixels"])
