"""Peak memory of tagging a 2 GB multi-frame file."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pydicom

from . import corpora
from .harness import DICOMBAR, Bench, NotDone, Table, expect, expect_statuses, verdict

_LIMIT_MB = 300


@dataclass
class Peaks:
    """In bytes. Read from /proc, because a child's ru_maxrss starts from its parent's."""

    largest: int = 0
    together: int = 0

    def sample(self, root: int) -> None:
        tree = _process_tree(root)
        self.largest = max(self.largest, *(_size(pid, "status", "VmHWM") for pid in tree))
        self.together = max(self.together, sum(_size(pid, "smaps_rollup", "Pss") for pid in tree))


def run(bench: Bench) -> Table:
    corpus, folder = corpora.multi_frame(bench), bench.work / "files"
    corpus.copy_to(folder)
    os.sync()
    peaks = Peaks()
    output = bench.execute([DICOMBAR, "tag", "--json", folder], watch=peaks.sample)
    expect_statuses(output, "tagged", 1)
    _expect_every_frame_tagged(bench, folder / corpus.files[0].name)
    if not (peaks.largest and peaks.together):
        raise NotDone("this system's /proc does not give the memory of a process")

    table = Table(f"Memory while tagging {corpus.name}", notes=[corpus.note])
    for what, size in (
        ("largest process, peak resident size", peaks.largest),
        ("all its processes, peak of the summed PSS", peaks.together),
    ):
        target = verdict(f"under {_LIMIT_MB} MB", size < _LIMIT_MB * 1e6)
        table.add(what, f"{size / 1e6:.0f} MB", target=target)
    table.notes.append("One run, sampled every 10 ms. PSS counts a shared page once.")
    return table


def _expect_every_frame_tagged(bench: Bench, path: Path) -> None:
    frames = pydicom.dcmread(path, stop_before_pixels=True).NumberOfFrames
    lines = bench.execute([DICOMBAR, "show", "--json", path]).stdout.splitlines()
    expect("frames with a barcode", len({json.loads(line)["frame"] for line in lines}), frames)


def _process_tree(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has just exited
            # The name, in brackets, may hold spaces; the state and the parent follow it.
            parent = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    tree = [root]
    for pid in tree:
        tree.extend(children.get(pid, []))
    return tree


def _size(pid: int, file: str, key: str) -> int:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text()
        if match := re.search(rf"^{key}:\s+(\d+) kB", text, re.MULTILINE):
            return int(match[1]) * 1024
    return 0
