"""`keywords`: phase one on the public captions, and concepts from a table of 3 million names."""

import csv
import json
import random
import sys
from collections.abc import Callable
from pathlib import Path

from .harness import (
    DICOMBAR,
    SHARED,
    Bench,
    Contender,
    NotDone,
    Output,
    Table,
    expect,
    remove,
    verdict,
)

_CAPTIONS = SHARED / "data" / "captions" / "labels.csv"
_MATCH = """
import sys
from dicombar.learn.concepts import open_concepts
concepts = open_concepts(sys.argv[1])
print(sum(bool(concepts.match(line.split())) for line in sys.argv[2:]))
"""


def run(bench: Bench) -> Table:
    if not _CAPTIONS.exists():
        raise NotDone(f"{_CAPTIONS} is missing")
    with _CAPTIONS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = Table("Keywords and concepts")
    _train(bench, rows[: bench.scaled(len(rows))], table)
    words = {word for row in rows for word in row["caption"].lower().split() if word.isalpha()}
    _match(bench, sorted(words), table)
    return table


def _train(bench: Bench, rows: list[dict[str, str]], table: Table) -> None:
    labels, cache = bench.work / "labels.csv", bench.work / "cache"
    with labels.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, "file": _CAPTIONS.parent / row["file"]} for row in rows)
    scores: dict[str, float] = {}

    def check(output: Output) -> None:
        printed = map(json.loads, output.stdout.splitlines())
        scores.update({row["method"]: row["f1"] for row in printed})
        expect("methods", len(scores), 4)

    options = "--output", bench.work / "model", "--overwrite", "--fine-tune", "0", "--json"
    command = [*_using(cache), DICOMBAR, "keywords", "train", labels, *options]
    name = f"Phase one on {len(rows):,} images, from an empty cache"
    seconds = bench.race({name: Contender(command, check, lambda: remove(cache))})[name]
    table.add(name, f"{seconds:.0f} s", target=verdict("within 10 minutes", seconds <= 600))
    ours = scores.pop("model")
    table.add("F1 without the guide", f"{scores.pop('model, unguided'):.3f}")
    for method, f1 in scores.items():
        table.add("F1", f"{ours:.3f}", f"{method}: {f1:.3f}", target=verdict("higher", ours > f1))


def _match(bench: Bench, words: list[str], table: Table) -> None:
    chance, count = random.Random(0), bench.scaled(3_000_000)
    path, cache = bench.work / "MRCONSO.RRF", bench.work / "concepts"
    names = [" ".join(chance.choices(words, k=chance.randint(1, 6))) for _ in range(count)]
    with path.open("w", encoding="utf-8") as file:
        for n, name in enumerate(names):
            file.write(f"C{n:07}|ENG|P|L1|PF|S1|Y|A1||||MSH|PT|D1|{name}|0|N||\n")
    lines = [" ".join(" ".join(chance.choices(names, k=10)).split()[:10]) for _ in range(100)]
    command = [*_using(cache), sys.executable, "-c", _MATCH, path]

    def matched(number: int) -> Callable[[Output], None]:
        return lambda output: expect("images with concepts", int(output.stdout), number)

    contenders = {
        f"Indexing {count:,} names": Contender(command, matched(0), lambda: remove(cache)),
        "Opening them again": Contender(command, matched(0)),
        "And matching 100 sets of ten new keywords": Contender([*command, *lines], matched(100)),
    }
    for name, seconds in bench.race(contenders).items():
        table.add(name, f"{seconds:.1f} s")
    table.notes.append("The names are random runs of the captions' words, laid out as MRCONSO.RRF.")


def _using(cache: Path) -> list[str]:
    return ["env", f"DICOMBAR_CACHE={cache}"]
