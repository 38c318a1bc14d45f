"""Noisy stripes that any classifier should tell apart, and tables of them."""

import csv

import numpy as np
from PIL import Image


def stripes(direction, seed):
    random = np.random.default_rng(seed)
    wave = 100 + 80 * np.sin(np.arange(96) * random.uniform(0.4, 0.6) + random.uniform(0, 6))
    picture = wave[:, None] if direction == "across" else wave
    return (picture + random.integers(40, size=(96, 96))).astype(np.uint8)


def write_table(folder, rows):
    """A row's `shows` and `seed` (by default its place) choose its picture; the rest are cells."""
    folder.mkdir(exist_ok=True)
    cells = []
    for number, row in enumerate(map(dict, rows)):
        picture = stripes(row.pop("shows"), row.pop("seed", number))
        Image.fromarray(picture).save(folder / f"{number:02}.png")
        cells.append({"file": f"{number:02}.png", **row})
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(cells[0]))
        writer.writeheader()
        writer.writerows(cells)
    return folder / "labels.csv"


def split_rows(training=3, test=1, labels=None):
    """So many of each direction, which is also the label unless `labels` maps it to another."""
    return [
        {"shows": direction, "label": labels[direction] if labels else direction, "split": split}
        for split in ["train"] * training + ["test"] * test
        for direction in ("across", "down")
    ]
