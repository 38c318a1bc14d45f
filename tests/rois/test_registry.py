import contextlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicombar.errors import DicombarError
from dicombar.rois import may_hold_regions, open_source
from tests.rois import scenes
from tests.rois.test_rtstruct import contour, structure_set
from tests.rois.test_sr import flat, planar, report

SAMPLES = Path(__file__).parents[2] / "sample_dicom"


def test_the_quick_look_tells_the_samples_apart():
    for path in SAMPLES.rglob("*.dcm"):
        modality = pydicom.dcmread(path, stop_before_pixels=True).Modality
        expected = modality in ("SEG", "RTSTRUCT")
        assert may_hold_regions(path.read_bytes()[:1024]) == expected
        assert (open_source(path) is not None) == expected


def test_what_is_not_dicom_is_no_source():
    assert open_source(SAMPLES / "labels.csv") is None


def test_a_truncated_object_is_an_error_that_names_it(tmp_path):
    (tmp_path / "cut.dcm").write_bytes(next(SAMPLES.rglob("*rtstruct.dcm")).read_bytes()[:-300])
    with pytest.raises(DicombarError, match=r"cut\.dcm: cut short"):
        open_source(tmp_path / "cut.dcm")


@pytest.fixture(scope="module", params=["seg", "rtstruct", "sr"])
def scene(request, tmp_path_factory):
    images = scenes.series(2)
    dataset = {
        "seg": lambda: scenes.segmentation(images, np.array([scenes.block(2, 2, 9, 9)] * 2)),
        "rtstruct": lambda: structure_set(list(map(contour, images)), images),
        "sr": lambda: report(images, planar(flat(images[0], "CIRCLE", [(9, 9), (9, 12)]))),
    }[request.param]()
    folder = tmp_path_factory.mktemp("scene")
    return scenes.save(dataset, folder / "sound"), scenes.save(images[0], folder / "image")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_damage_gives_sound_regions_or_our_own_error(scene, random):
    sound, image = scene
    data = bytearray(sound.read_bytes())
    for _ in range(random.randint(1, 4)):
        data[random.randrange(132, len(data))] = random.choice(b"\0\xff\x01\\09e-")
    (damaged := sound.with_name("damaged")).write_bytes(data)
    with contextlib.suppress(DicombarError):
        source = open_source(damaged)
        for region in scenes.place(source, image).regions if source else ():
            assert region.full_mask(scenes.SHAPE).sum() == region.mask.sum() > 0
