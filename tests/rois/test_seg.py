import os

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file

from dicombar.errors import DicombarError
from dicombar.rois import open_source
from tests.rois import scenes
from tests.rois.scenes import block, masks, place, segmentation, series, unplaced, volume

EMPTY = np.zeros(scenes.SHAPE, bool)
LESION = np.array([EMPTY, block(4, 2, 11, 7), block(6, 4, 9, 13), EMPTY])


@pytest.fixture
def opened(tmp_path):
    return lambda dataset: open_source(scenes.save(dataset, tmp_path / "seg.dcm"))


def unnamed(dataset):
    """As if it had been made from a volume, with no images at hand."""
    del dataset.ReferencedSeriesSequence, dataset.SourceImageSequence
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        frame.pop("DerivationImageSequence", None)
    return dataset


@pytest.mark.parametrize("cosines", [scenes.AXIAL, scenes.OBLIQUE])
@pytest.mark.parametrize("omit", [True, False])
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segments_come_back_as_they_were_saved(opened, kind, omit, cosines):
    images = series(cosines=cosines)
    labels = LESION + np.uint8(2) * (np.roll(LESION, -1, axis=0) & ~LESION)
    source = opened(segmentation(images, labels, kind, 2, omit_empty_frames=omit))
    for number in (1, 2):
        assert np.array_equal(volume(source, images, number), labels == number)
    assert source.names[2] == "Part 2"
    assert not unplaced(source, images)


def test_a_fraction_counts_from_a_half(opened):
    images = series()
    fractions = np.where(LESION, 0.55, 0.45)
    assert np.array_equal(
        volume(opened(segmentation(images, fractions, "FRACTIONAL")), images), LESION
    )


def test_layers_without_their_slice_are_not_placed(opened):
    images = series()
    source = opened(segmentation(images, LESION))
    assert len(unplaced(source, images[:2])) == 1
    assert not volume(source, series()).any()


def test_overlapping_slices_do_not_share_a_layer(opened):
    images = series(step=1, SliceThickness=3)
    lesion = LESION & np.array([0, 1, 0, 0], bool)[:, None, None]
    dataset = segmentation(images, lesion)
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop(0x00180088, None)
    assert np.array_equal(volume(opened(dataset), images), lesion)


GRIDS = {
    "finer": (
        {"count": 8, "spacing": (1, 0.5), "step": 1.5, "origin": (-5.25, 6.5, 10.25)},
        LESION.repeat(2, 0).repeat(2, 1).repeat(2, 2),
    ),
    "coarser": ({"spacing": (4, 2), "origin": (-4.5, 8, 11)}, LESION[:, ::2, ::2]),
    "cropped": ({"origin": (-2, 9, 11)}, LESION[:, 1:15, 3:13]),
    "larger": ({"origin": (-8, 1, 11)}, np.pad(LESION, [(0, 0), (3, 3), (3, 3)])),
    "flipped": ({"cosines": (1, 0, 0, 0, -1, 0), "origin": (-5, 53, 20)}, LESION[::-1, ::-1]),
    "sagittal": (
        {"count": 32, "cosines": (0, 1, 0, 0, 0, 1), "spacing": (3, 2), "step": 1},
        LESION.transpose(2, 0, 1),
    ),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_another_grid_is_resampled(opened, grid):
    geometry, pixels = GRIDS[grid]
    drawn_on = series(**geometry, shape=pixels.shape[1:])
    source = opened(unnamed(segmentation(drawn_on, pixels)))
    assert np.array_equal(volume(source, series()), LESION)
    assert not unplaced(source, series())


def test_a_thick_layer_covers_thin_slices(opened):
    source = opened(unnamed(segmentation(series(), LESION)))
    thin = series(12, step=1, origin=(-5, 7, 10))
    assert np.array_equal(volume(source, thin), LESION.repeat(3, 0))


def test_a_speck_between_centres_is_kept(opened):
    fine = series(3, spacing=(0.2, 0.2), step=0.5, origin=(0, 11, 14))
    speck = np.array([EMPTY, EMPTY, block(1, 1, 1, 1)])
    found = volume(opened(unnamed(segmentation(fine, speck))), series())
    assert np.argwhere(found).tolist() == [[1, 2, 5]]


@pytest.mark.parametrize("scale", [1, 2])
def test_frames_without_coordinates_go_by_reference(opened, scale):
    loop = scenes.image((24 * scale, 32 * scale), frames=4)
    dataset = segmentation(series(), LESION)
    for frame, number in zip(dataset.PerFrameFunctionalGroupsSequence, (4, 1), strict=True):
        named = [scenes.reference(loop, ReferencedFrameNumber=number)]
        frame.DerivationImageSequence[0].SourceImageSequence = named
    found = masks(opened(dataset), loop)
    assert list(found) == [(1, 1), (1, 4)]
    assert np.array_equal(list(found.values()), LESION[1:3].repeat(scale, 1).repeat(scale, 2))


def test_no_file_stays_open_and_a_rewritten_one_is_read_again(opened):
    images = series()
    dataset = segmentation(images, LESION)
    before = len(os.listdir("/dev/fd"))
    source = opened(dataset)
    assert place(source, images[1]).regions
    assert len(os.listdir("/dev/fd")) == before
    dataset.ImageComments = "This moves the pixels within the file."
    scenes.save(dataset, source.path)
    assert np.array_equal(volume(source, images[2:]), LESION[2:])


def test_missing_pixels_are_an_error_that_names_the_file(opened):
    images = series()
    dataset = segmentation(images, LESION)
    dataset.PixelData = dataset.PixelData[:20]
    with pytest.raises(DicombarError, match=r"seg\.dcm: cut short"):
        place(opened(dataset), images[1])


def by_highdicom(path, images):
    seg = highdicom.seg.segread(path)
    instances = [each.SOPInstanceUID for each in images]
    options = {"ignore_spatial_locations": True, "assert_missing_frames_are_empty": True}
    return np.moveaxis(seg.get_pixels_by_source_instance(instances, **options) >= 0.5, -1, 0)


@pytest.mark.parametrize("name", ["liver", "partial_overlaps"])
def test_real_segmentations_agree_with_highdicom(public_data, name):
    folder = public_data / "dicom/dcmqi/segmentations"
    images = [pydicom.dcmread(path) for path in (folder / "ct-3slice").iterdir()]
    source = open_source(folder / f"{name}.dcm")
    for number, expected in enumerate(by_highdicom(source.path, images), 1):
        assert expected.any() and np.array_equal(volume(source, images, number), expected)


@pytest.mark.parametrize("name", ["binary", "binary_overlap", "true_fractional"])
def test_highdicoms_own_segmentations(public_data, name):
    names = ("17106", "17136", "17166", "17196")
    images = [get_testdata_file(each, read=True, download=False) for each in names]
    source = open_source(public_data / f"dicom/highdicom/seg_image_ct_{name}.dcm")
    for number, expected in enumerate(by_highdicom(source.path, images), 1):
        assert expected.any() and np.array_equal(volume(source, images, number), expected)


@pytest.mark.parametrize("name", ["deflate", "expb", "j2k", "rle"])
def test_every_encoding_reads_alike(public_data, name):
    image = public_data / "dicom/dcmqi/segmentations/ct-3slice/02.dcm"
    plain, other = (public_data / f"dicom/pydicom-data/liver{n}.dcm" for n in ("", f"_{name}"))
    assert np.array_equal(*(masks(open_source(path), image)[1, 1] for path in (plain, other)))


@pytest.mark.parametrize("name", ["control_labelmap", "dots_tiled_full"])
def test_tiles_of_a_slide_agree_with_highdicom(public_data, name):
    folder = public_data / "dicom/highdicom"
    source = open_source(folder / f"seg_image_sm_{name}.dcm")
    expected = highdicom.seg.segread(source.path).get_total_pixel_matrix()
    found = np.zeros_like(expected)
    for (number, frame), mask in masks(source, folder / "sm_image.dcm").items():
        top, left = (10 * each for each in divmod(frame - 1, 5))
        found[top : top + 10, left : left + 10, number - 1] = mask
    assert found.any() and np.array_equal(found, expected)


def test_a_tile_goes_to_the_frame_it_names_though_its_position_is_transposed(public_data):
    folder = public_data / "dicom/highdicom"
    slide = pydicom.dcmread(folder / "sm_image_control.dcm")
    found = masks(open_source(folder / "seg_image_sm_control.dcm"), slide)
    assert len(found) == 20
    for (_, frame), mask in found.items():
        assert np.array_equal(mask, slide.pixel_array[frame - 1].min(axis=-1) < 255)
