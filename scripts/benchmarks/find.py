"""The first `find` over a tagged folder, with an empty index, beside pydicom reading headers."""

import re
import shutil
import sys
from pathlib import Path

from . import corpora
from .harness import DICOMBAR, Bench, Command, Contender, NotDone, Output, Table, expect

_HITS = 10
_READ_HEADERS = """
import pathlib, sys, pydicom
paths = pathlib.Path(sys.argv[1]).iterdir()
print(sum("Rows" in pydicom.dcmread(path, stop_before_pixels=True) for path in paths))
"""
_PEER = "`dcmread(stop_before_pixels=True)` loop"


def run(bench: Bench) -> Table:
    slices = corpora.ct_slices(bench)
    # Neither side reads the pixels, and 10,000 full-size slices would take 5 GB.
    many = corpora.ct_slices(bench, count=10_000, size=128)
    query = slices.files[0]

    folders = {name: bench.work / name for name in ("slices", "many", "one")}
    slices.tagged_copy(bench, folders["slices"])
    many.tagged_copy(bench, folders["many"])
    folders["one"].mkdir()
    shutil.copy(folders["many"] / many.files[0].name, folders["one"])

    contenders = {}
    for name, folder in folders.items():
        contenders[f"dicombar, {name}"], contenders[f"pydicom, {name}"] = _pair(
            bench, query, folder
        )
    seconds = bench.race(contenders)

    table = Table("The first search of a tagged folder", notes=[slices.note])
    for name, corpus in (("slices", slices), ("many", many)):
        what = f"whole process, {corpus.name}"
        table.compare(what, seconds[f"dicombar, {name}"], _PEER, seconds[f"pydicom, {name}"])
    ours, theirs = (
        (seconds[f"{side}, many"] - seconds[f"{side}, one"]) / (len(many.files) - 1)
        for side in ("dicombar", "pydicom")
    )
    if min(ours, theirs) > 0:
        table.compare("per file", ours, _PEER, theirs, faster=5)
        table.notes.append(f"Per file: the time for {many.name} less that for one, shared out.")
    else:
        table.notes.append("No cost per file: at this scale it is lost in the noise of start-up.")
    table.notes.append("dicombar also fills its index and searches it, and may use every core.")
    return table


def _pair(bench: Bench, query: Path, folder: Path) -> tuple[Contender, Contender]:
    count = len(list(folder.iterdir()))

    def check(output: Output) -> None:
        expect("hits", len(output.stdout.splitlines()), min(_HITS, count))
        if not re.search(rf"(?<![\d,])({count}|{count:,}) image", output.stderr):
            raise NotDone(f"find did not say that it searched {count} images:\n{output.stderr}")

    ours: Command = [DICOMBAR, "find", "--json", "-k", str(_HITS), query, folder]
    theirs: Command = [sys.executable, "-c", _READ_HEADERS, folder]
    return (
        Contender(ours, check, bench.clear_index),
        Contender(theirs, lambda output: expect("headers read", int(output.stdout), count)),
    )
