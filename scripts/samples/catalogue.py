"""Which files there are: each one's name, patient, label and caption."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from . import breast, chest, hand, head, images, regions

_CHEST_CAPTIONS: dict[chest.Finding, str] = {
    "clear": "clear lungs and a normal heart",
    "large heart": "clear lungs and an enlarged heart",
    "effusion": "a pleural effusion at the base of the right lung",
    "nodule": "a round nodule in the right lung",
}
_SMOOTH = "a smooth oval hypoechoic mass with posterior enhancement"
_SPICULATED = "an irregular spiculated hypoechoic mass with posterior shadowing"


@dataclass(frozen=True)
class Sample:
    """A file to write. Region objects have no label, and no row in labels.csv."""

    file: str
    dataset: Dataset
    label: str = ""
    caption: str = ""


def samples() -> Iterator[Sample]:
    for folder in (_chests, _hands, _heads, _breasts):
        yield from folder()


def _rng(patient: str) -> np.random.Generator:
    """A seed for each patient, so that adding one redraws no other."""
    return np.random.default_rng(zlib.crc32(patient.encode()))


def _chests() -> Iterator[Sample]:
    for number, finding in enumerate([each for each in _CHEST_CAPTIONS for _ in range(2)], 1):
        patient = f"CHEST{number:02}"
        dataset = images.radiograph(patient, chest.draw(_rng(patient), finding))
        caption = f"Frontal chest radiograph showing {_CHEST_CAPTIONS[finding]}."
        yield Sample(f"chest/chest-{number:02}.dcm", dataset, "chest", caption)
        if number == 8:
            copy = images.compressed_copy(dataset)
            yield Sample(f"chest/chest-{number:02}-jpegls.dcm", copy, "chest", caption)


def _hands() -> Iterator[Sample]:
    poses = [("right", "spread"), ("left", "spread"), ("right", "together")]
    for number, (side, fingers) in enumerate([each for each in poses for _ in range(2)], 1):
        patient = f"HAND{number:02}"
        pixels = hand.draw(_rng(patient), left=side == "left", spread=fingers == "spread")
        dataset = images.radiograph(patient, pixels, hand=side[0].upper())
        caption = f"Radiograph of the {side} hand and wrist with the fingers {fingers}."
        yield Sample(f"hand/hand-{number:02}.dcm", dataset, "hand", caption)


def _heads() -> Iterator[Sample]:
    for number, lesion_at in enumerate([(0.34, -0.16), (-0.37, 0.14), None], 1):
        patient, stem = f"HEAD{number:02}", f"head-ct/head-{number:02}"
        series, masks = [], []
        for level, drawn in enumerate(head.draw(_rng(patient), lesion_at)):
            series.append(images.ct_slice(patient, level, drawn.hounsfield))
            masks.append(drawn.lesion)
            finding = "a dense lesion with oedema" if drawn.lesion.any() else "normal brain"
            caption = f"Axial head CT through the ventricles showing {finding}."
            yield Sample(f"{stem}-slice-{level + 1}.dcm", series[-1], "head", caption)
        if lesion_at:
            yield Sample(f"{stem}-rtstruct.dcm", regions.structure_set(series, masks))


def _breasts() -> Iterator[Sample]:
    for number in range(1, 9):
        patient, stem = f"BREAST{number:02}", f"breast-us/breast-{number:02}"
        spiculated = number > 4
        scan = breast.draw(_rng(patient), spiculated=spiculated)
        dataset = images.ultrasound(patient, scan.pixels)
        label = "breast-spiculated" if spiculated else "breast-smooth"
        caption = f"Breast ultrasound showing {_SPICULATED if spiculated else _SMOOTH}."
        yield Sample(f"{stem}.dcm", dataset, label, caption)
        yield Sample(f"{stem}-seg.dcm", regions.segmentation(dataset, scan.lesion))

    frames = breast.sweep(_rng("BREAST09"), spiculated=False, sizes=(0.55, 0.85, 1, 0.7))
    dataset = images.ultrasound("BREAST09", np.stack([frame.pixels for frame in frames]))
    caption = f"Breast ultrasound sweep across {_SMOOTH}."
    yield Sample("breast-us/breast-09-sweep.dcm", dataset, "breast-smooth", caption)
