"""CSV tables, as people and spreadsheets save them.

>>> for row in read_table("labels.csv", ["file", ("label", "irma_code")]):
...     print(row.line, row.cells["file"])
"""

import csv
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicombar.errors import UsageError

Required = Sequence[str | tuple[str, ...]]
_Path = str | os.PathLike[str]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Row:
    line: int
    """Where the row starts in the file, counted from 1."""
    cells: dict[str, str]
    """Text without the spaces round it, for every named column: "File name" is `file_name`."""
    fault: str = ""
    """Why the cells may have slipped into the wrong columns, and the mend."""


@dataclass(frozen=True)
class _Header:
    index: int
    separator: str
    names: list[str]

    def lacks(self, required: Required) -> list[str]:
        choices = [(each,) if isinstance(each, str) else each for each in required]
        return [" or ".join(map(repr, c)) for c in choices if set(c).isdisjoint(self.names)]


def read_table(path: _Path, required: Required, *, keep_faulty: bool = False) -> list[Row]:
    """The rows below the header, which is the first line to name every required column.

    A tuple in `required` stands for any one of its columns. Empty rows are left out. A table that
    cannot be read without guessing raises `UsageError`. So does a row with too many cells, unless
    the caller will `keep_faulty` rows and report each one's `fault` itself.
    """
    lines = _read_lines(path)
    header = _find_header(path, lines, required)
    names = header.names
    rows = []
    for line, cells in _records(path, lines, header):
        if not any(cells) or list(map(column_name, cells)) == names:  # tables joined end to end
            continue
        fault = ""
        if any(cells[len(names) :]):
            cause = f"has more cells than the header's {len(names)}"
            mend = f"put quotes round text that holds {header.separator!r}"
            if not keep_faulty:
                raise UsageError(f"line {line} {cause}", path, mend)
            fault = f"{cause}; {mend}"
        pairs = itertools.zip_longest(names, cells, fillvalue="")
        rows.append(Row(line, {name: cell for name, cell in pairs if name}, fault))
    return rows


def _read_lines(path: _Path) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return file.readlines()
    except UnicodeDecodeError:
        raise UsageError("not UTF-8 text", path, "save the table as CSV UTF-8") from None
    except OSError as error:
        raise UsageError(error.strerror or str(error), path) from None


def _find_header(path: _Path, lines: list[str], required: Required) -> _Header:
    """The header settles the separator too: no other splits it into the required names."""
    candidates = [
        _Header(index, separator, list(map(column_name, line.split(separator))))
        for index, line in enumerate(lines[:_HEADER_WITHIN])
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
        if line.strip()
    ]
    if not candidates:
        raise UsageError("the table is empty", path)
    best = min(candidates, key=lambda header: len(header.lacks(required)))
    if lacking := best.lacks(required):
        raise UsageError(
            f"no column {', and no column '.join(lacking)}",
            path,
            f"line {best.index + 1} has {', '.join(filter(None, best.names)):.200}",
        )
    _, cells = next(_records(path, lines, best))
    names = list(map(column_name, cells))
    for name in filter(None, names):
        if names.count(name) > 1:
            raise UsageError(f"two columns are named {name!r}", path, "rename or remove one")
    header = _Header(best.index, best.separator, names)
    if header.lacks(required):
        raise UsageError(f"line {best.index + 1} is one quoted cell", path, "split it into columns")
    return header


def _records(path: _Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each record from the header on, with the line on which it starts."""
    # Strictly, because a quote left open would otherwise swallow the rows after it.
    reader = csv.reader(
        lines[header.index :], delimiter=header.separator, skipinitialspace=True, strict=True
    )
    line = header.index + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = header.index + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"line {line} is not CSV ({error})", path, "check its quotes") from None


def column_name(text: str) -> str:
    """The key in `Row.cells` of the column with this heading."""
    return re.sub(r"[\s_-]+", "_", text.strip().strip('"').strip().lower())
