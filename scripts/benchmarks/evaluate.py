"""`evaluate` on as many pictures as IRMA has: 12,677 to search and 1,733 queries."""

import csv
import json

import numpy as np
from PIL import Image

from .harness import DICOMBAR, Bench, Contender, Output, Table, expect, progress

_CLASSES = 193


def run(bench: Bench) -> Table:
    training, test = bench.scaled(12_677), bench.scaled(1_733)
    labels = bench.work / "labels.csv"
    progress(f"Drawing {training + test:,} pictures")
    random = np.random.default_rng(0)
    patterns = random.integers(192, size=(_CLASSES, 8, 8), dtype=np.uint8)
    with labels.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("file", "label", "split"))
        for n in range(training + test):
            levels = patterns[n % _CLASSES] + random.integers(64, size=(8, 8), dtype=np.uint8)
            Image.fromarray(levels).resize((400, 512)).save(bench.work / f"{n}.jpg")
            split = "train" if n < training else "test"
            writer.writerow((f"{n}.jpg", f"1121-127-{n % _CLASSES:03}-500", split))

    def check(output: Output) -> None:
        expect(
            "queries", {json.loads(row)["queries"] for row in output.stdout.splitlines()}, {test}
        )

    command = [DICOMBAR, "evaluate", "--json", labels]
    options = {"all kinds": [], "`edge` alone": ["--kind", "edge"]}
    seconds = bench.race(
        {name: Contender([*command, *more], check) for name, more in options.items()}
    )
    table = Table(f"Evaluating {test:,} queries among {training:,} pictures")
    for name, taken in seconds.items():
        table.add(name, f"{taken:.1f} s")
    table.notes.append("The pictures are synthetic JPEG files of 400×512 pixels.")
    return table
