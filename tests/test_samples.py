"""sample_dicom/ is small, valid and plainly synthetic, and labels.csv describes it."""

import csv
import subprocess
from pathlib import Path

import pydicom
import pytest

SAMPLES = Path(__file__).resolve().parents[1] / "sample_dicom"
FILES = sorted(path.relative_to(SAMPLES).as_posix() for path in SAMPLES.rglob("*.dcm"))
REGION_MODALITIES = {"SEG", "RTSTRUCT"}


@pytest.fixture(scope="module")
def datasets() -> dict[str, pydicom.Dataset]:
    return {file: pydicom.dcmread(SAMPLES / file) for file in FILES}


@pytest.mark.parametrize("file", FILES)
def test_file_conforms_to_its_iod(file, need):
    result = subprocess.run([need("dciodvfy"), SAMPLES / file], capture_output=True, text=True)
    assert "Error" not in result.stderr
    assert result.returncode == 0


def test_labels_list_each_image_once_with_its_patient(datasets: dict[str, pydicom.Dataset]) -> None:
    with (SAMPLES / "labels.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    assert list(rows[0]) == ["file", "label", "group", "caption"]
    assert all(all(row.values()) for row in rows)
    assert sorted((row["file"], row["group"]) for row in rows) == [
        (file, dataset.PatientID)
        for file, dataset in datasets.items()
        if dataset.Modality not in REGION_MODALITIES
    ]


def test_files_are_synthetic_distinct_and_untagged(datasets: dict[str, pydicom.Dataset]) -> None:
    assert len({dataset.SOPInstanceUID for dataset in datasets.values()}) == len(FILES)
    for file, dataset in datasets.items():
        assert dataset.PatientName.family_name == "SYNTHETIC", file
        assert not dataset.group_dataset(0x0071), f"{file} was tagged in place; restore it"


def test_regions_refer_to_images_of_their_patient(datasets: dict[str, pydicom.Dataset]) -> None:
    patients = {dataset.SOPInstanceUID: dataset.PatientID for dataset in datasets.values()}
    regions = [dataset for dataset in datasets.values() if dataset.Modality in REGION_MODALITIES]
    assert {region.Modality for region in regions} == REGION_MODALITIES
    for region in regions:
        referenced = {e.value for e in region.iterall() if e.keyword == "ReferencedSOPInstanceUID"}
        images = referenced - {region.StudyInstanceUID}
        assert {patients[image] for image in images} == {region.PatientID}


def test_folder_stays_small() -> None:
    assert sum((SAMPLES / file).stat().st_size for file in FILES) < 2_000_000
