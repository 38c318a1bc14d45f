import pytest

import dicombar


def regions_in(store):
    """The source and the bits of every region barcode."""
    found = [each for path in store.glob("*/*/*.dcm") for each in dicombar.read_barcodes(path)]
    return sorted((each.region.source, each.hex) for each in found if each.roi)


@pytest.mark.parametrize("order", ["regions first", "images first", "together"])
def test_regions_arrive_before_or_after_their_images(serve, dcmtk, samples, tmp_path, order):
    images = [*samples.glob("head-ct/head-01-slice-*"), samples / "breast-us/breast-01.dcm"]
    objects = [samples / "head-ct/head-01-rtstruct.dcm", samples / "breast-us/breast-01-seg.dcm"]
    node, sent = serve("--jobs", 2), 0
    turns = {"regions first": [objects, images], "images first": [images, objects]}
    for files in turns.get(order, [images + objects]):
        dcmtk("storescu", node.port, "-R", *files)
        sent += len(files)
        node.reaches("tagged_total", sent - (objects[0] in files or sent == 7))
    node.stop()
    hits = dicombar.find(images[-1], box=(10, 10, 50, 50), k=50)

    dicombar.tag(images + objects, index=tmp_path / "other")
    expected = [each for path in images for each in dicombar.read_barcodes(path) if each.roi]
    assert {each.region.source for each in expected} == {"seg", "rtstruct"}
    assert regions_in(node.store) == sorted((each.region.source, each.hex) for each in expected)
    assert len(hits) == len(expected) // 2  # two kinds
