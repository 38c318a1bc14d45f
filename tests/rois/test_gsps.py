import numpy as np
import pytest
from pydicom import uid
from skimage import draw

from dicombar.rois import open_source
from tests.rois import scenes
from tests.rois.scenes import SHAPE, block, dice, item, masks, rectangle, reference


def graphic(kind, points, units="PIXEL"):
    data = np.ravel(points).astype(float).tolist()
    return item(GraphicType=kind, GraphicData=data, GraphicAnnotationUnits=units)


def closed(ring):
    return [*ring, ring[0]]


@pytest.fixture
def opened(tmp_path):
    def open_state(images, graphics, only=(), **values):
        annotation = item(
            GraphicLayer="LESIONS", GraphicObjectSequence=graphics, ReferencedImageSequence=only
        )
        named = item(SeriesInstanceUID="1.2", ReferencedImageSequence=list(map(reference, images)))
        state = scenes.new_object(
            uid.GrayscaleSoftcopyPresentationStateStorage,
            ReferencedSeriesSequence=[named],
            GraphicAnnotationSequence=[annotation],
            **values,
        )
        return open_source(scenes.save(state, tmp_path / "state.dcm"))

    return open_state


def test_closed_graphics_are_regions_and_others_are_not(opened):
    image = scenes.image()
    graphics = [
        graphic("POLYLINE", closed(rectangle(2, 3, 8, 9))),
        graphic("POLYLINE", [(1, 1), (9, 9), (9, 3)]),
        graphic("POINT", [(5, 5)]),
        graphic("CIRCLE", [(10.5, 12.5), (10.5, 18.8)]),
        graphic("ELLIPSE", [(6.2, 10.5), (26.8, 10.5), (16.5, 6.3), (16.5, 14.7)]),
        graphic("CIRCLE", [(1, 1)]),
    ]
    source = opened([image], graphics)
    found = masks(source, image)
    assert list(found) == [(1, 1), (4, 1), (5, 1)]
    assert np.array_equal(found[1, 1], block(2, 3, 7, 8))
    for number, pixels in ((4, draw.disk((12, 10), 6.3)), (5, draw.ellipse(10, 16, 4.2, 10.3))):
        expected = np.zeros(SHAPE, bool)
        expected[pixels] = True
        assert dice(found[number, 1], expected) > 0.99
    assert source.names[1] == "LESIONS"
    assert source.problems == ["graphic 6: 1 points make no CIRCLE"]


def test_a_state_with_no_regions_is_no_source(opened):
    assert opened([scenes.image()], [graphic("POINT", [(5, 5)])]) is None


def test_a_graphic_lies_on_the_frames_it_names_or_on_all(opened):
    images = [scenes.image(frames=3), scenes.image()]
    graphics = [graphic("CIRCLE", [(9, 9), (9, 12)])]
    source = opened(images, graphics)
    assert [len(masks(source, each)) for each in images] == [3, 1]
    source = opened(images, graphics, [reference(images[0], ReferencedFrameNumber=[2, 7])])
    assert [list(masks(source, each)) for each in images] == [[(1, 2)], []]


@pytest.mark.parametrize("flip", ["N", "Y"])
@pytest.mark.parametrize("turns", range(4))
def test_display_units_follow_the_area_the_rotation_and_the_flip(opened, turns, flip):
    image = scenes.image()
    area = item(DisplayedAreaTopLeftHandCorner=[5, 3], DisplayedAreaBottomRightHandCorner=[28, 18])
    source = opened(
        [image],
        [graphic("POLYLINE", closed(rectangle(0, 0, 0.5, 0.25)), "DISPLAY")],
        DisplayedAreaSelectionSequence=[area],
        ImageRotation=90 * turns,
        ImageHorizontalFlip=flip,
    )
    shown = np.rot90(masks(source, image)[1, 1][2:18, 4:28], -turns)
    shown = np.fliplr(shown) if flip == "Y" else shown
    rows, columns = shown.shape
    assert np.array_equal(shown, block(0, 0, columns // 2 - 1, rows // 4 - 1, shown.shape))


def test_matrix_units_are_shared_out_among_the_tiles(opened):
    slide = scenes.image(
        (10, 10),
        6,
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixRows=20,
        TotalPixelMatrixColumns=25,
    )
    source = opened([slide], [graphic("POLYLINE", closed(rectangle(18, 12, 23, 14)), "MATRIX")])
    found = masks(source, slide)
    assert list(found) == [(1, 5), (1, 6)]
    assert np.array_equal(found[1, 6], block(0, 2, 2, 3, (10, 10)))
