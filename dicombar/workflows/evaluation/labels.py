"""The table of labelled images."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from dicombar.errors import UsageError
from dicombar.files import StrPath, resolve
from dicombar.tables import Row, column_name, read_table
from dicombar.workflows.outcomes import Outcome, Status

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    "": "",
}


@dataclass(frozen=True)
class Example:
    """A row of the table. `group`, `split` and `mask` are empty where it gives none."""

    line: int
    path: str
    label: str
    group: str = ""
    split: str = ""
    mask: str = ""
    frame: int | None = None

    def left_out(self, reason: str, status: Status = Status.FAILED) -> Outcome:
        return Outcome(self.path, status, f"{reason} (line {self.line})")


def read_labels(
    table: StrPath,
    column: str = "label",
    *,
    regions: bool = True,
    unlabelled: Status = Status.FAILED,
) -> tuple[list[Example], list[Outcome]]:
    """The usable rows, in the order in which `find` breaks ties, and why the others are not.

    Without `regions`, whole images are wanted, so a row may lack a mask that others have.
    """
    column = column_name(column)
    rows = read_table(table, ["file", column], keep_faulty=True)
    if not rows:
        raise UsageError("the table has no rows below its header", table)
    faulty = [
        Example(row.line, _locate(row, "file", table) or resolve(table), "").left_out(row.fault)
        for row in rows
        if row.fault
    ]
    sound = [_example(row, table, column) for row in rows if not row.fault]
    examples, left_out = _sift(sound, column, regions, unlabelled)
    return sorted(examples, key=lambda each: (each.path, each.frame or 0)), faulty + left_out


def name_one(left_out: Sequence[Outcome]) -> str | None:
    """A mend for a table with too few usable rows. Those that failed are the usual cause."""
    if not left_out:
        return None
    first = min(left_out, key=lambda each: each.status is not Status.FAILED)
    return f"rows left out: {len(left_out):,}, such as {first.path}: {first.reason}"


def _example(row: Row, table: StrPath, column: str) -> Example:
    def cell(name: str) -> str:
        # "Hand  lateral" and "hand lateral" are one label, typed twice.
        text = unicodedata.normalize("NFKC", row.cells.get(name, ""))
        return " ".join(text.casefold().split())

    split, frame = cell("split"), cell("frame").removesuffix(".0")
    if not row.cells["file"]:
        raise UsageError(f"line {row.line} names no file", table)
    if split not in _SPLITS:
        raise UsageError(f"line {row.line} has the split {split!r}", table, "write train or test")
    if frame and not (frame.isdecimal() and len(frame) < 10):
        raise UsageError(f"line {row.line} has the frame {frame!r}", table, "write its number")
    path, mask = (_locate(row, name, table) for name in ("file", "mask"))
    number = int(frame) if frame else None
    return Example(row.line, path, cell(column), cell("group"), _SPLITS[split], mask, number)


def _locate(row: Row, column: str, table: StrPath) -> str:
    name = row.cells.get(column, "")
    if "\0" in name:
        raise UsageError(f"line {row.line} is not text", table)
    path = os.path.join(os.path.dirname(table), name)
    # A table that was written on Windows has backslashes.
    return name and resolve(path if os.path.lexists(path) else path.replace("\\", "/"))


def _sift(
    rows: Sequence[Example], column: str, regions: bool, unlabelled: Status
) -> tuple[list[Example], list[Outcome]]:
    has_splits = any(row.split for row in rows)
    has_masks = regions and any(row.mask for row in rows)
    kept: dict[tuple[str, int | None, str], Example] = {}
    left_out = []
    for row in rows:
        key = row.path, row.frame, row.mask
        if not row.label:
            left_out.append(row.left_out(f"has no {column}", unlabelled))
        elif has_splits and not row.split:
            left_out.append(row.left_out("has no split, though other rows have"))
        elif has_masks and not row.mask:
            left_out.append(row.left_out("has no mask, though other rows have"))
        elif key in kept:
            left_out.append(row.left_out(f"is already on line {kept[key].line}"))
        else:
            kept[key] = row
    return list(kept.values()), left_out
