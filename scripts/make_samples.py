"""Draw the synthetic files of sample_dicom/: python scripts/make_samples.py [FOLDER]

Needs the `dev` extra. Seeds, UIDs and dates are fixed, so a second run writes the same bytes.
"""

import argparse
import csv
from pathlib import Path

from pydicom import Dataset, FileMetaDataset
from samples.catalogue import samples
from samples.images import stable_uid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[1] / "sample_dicom"
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    folder = parser.parse_args().folder

    rows = [("file", "label", "group", "caption")]
    for sample in samples():
        write(sample.dataset, folder / sample.file)
        if sample.label:
            rows.append((sample.file, sample.label, sample.dataset.PatientID, sample.caption))
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as table:
        csv.writer(table, lineterminator="\n").writerows(rows)
    print(f"Drew {len(rows) - 1} images and their regions in {folder}")


def write(dataset: Dataset, path: Path) -> None:
    # Left to itself, each library puts its version in the meta header.
    meta = FileMetaDataset()
    meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    meta.ImplementationClassUID = stable_uid("implementation")
    meta.ImplementationVersionName = "SYNTHETIC"
    dataset.file_meta = meta
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    main()
