"""What a release has stored, every later one opens. These samples are never made again."""

import gzip
import shutil
from pathlib import Path

import pytest

import dicombar
from dicombar.block import keyword_term, read_block
from dicombar.files import open_dicom
from dicombar.index import Probe, Scope, open_index

HERE = Path(__file__).parent


def test_a_block_of_format_1(tmp_path):
    path = shutil.copyfile(HERE / "block-1.dcm", tmp_path / "a.dcm")
    barcodes = dicombar.read_barcodes(path)
    assert [(each.frame, each.roi, each.blank) for each in barcodes if each.kind == "edge"] == [
        (1, None, False),
        (1, 1, False),
        (2, None, True),
    ]
    assert {each.region.label for each in barcodes if each.roi} == {"mass"}
    assert dicombar.read_keywords(path) == ("sample+sct", ("breast", "masses"), ("SCT:76752008",))
    assert [each.status for each in dicombar.verify(path) + dicombar.tag(path)] == [
        "ok",
        "unchanged",
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_an_embedded_index(tmp_path, version):
    (tmp_path / "index.sqlite").write_bytes(
        gzip.decompress((HERE / f"index-{version}.sqlite.gz").read_bytes())
    )
    with open_dicom(HERE / "block-1.dcm") as dicom:
        block = read_block(dicom)
    scheme = min(block.codes)
    with open_index(tmp_path) as index:
        record = index.get("/archive/a.dcm")
        assert (record.block, record.unchecked, record.identity.series) == (block, 2, "2.25.2")
        scope = Scope(["/archive"], modalities=["US"], regions=True, terms=[keyword_term("mass")])
        [[match]] = index.nearest([Probe((block.region_code(scheme, 1),))], [scheme], scope, 5)
        assert (match.distance, match.record, match.roi) == (0, record, 1)
        assert index.coverage([scheme], Scope()).failed_files == 1
        assert [each.parts for each in index.sources_under("/archive")] == [["segment 1"]]
        assert index.mount_points() == {"/archive"}
