"""The embedded index's tables of files and folders. Paths are bytes, as the system has them."""

import json
import os
import sqlite3
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import xxhash

from dicombar.index.columns import Columns, slots_for
from dicombar.index.model import Record, SourceRecord, State, Summary
from dicombar.index.packing import (
    FIELDS,
    SEARCHED,
    bounds_of,
    from_row,
    join_path,
    split_path,
    to_row,
)

_Row = tuple[Any, ...]
"""A file's first slot, number of slots, folder, name and `FIELDS`: what its checksum covers."""

_ROW = f"slot, slots, (SELECT path FROM folders WHERE id = folder), name, {', '.join(FIELDS)}"
_FILE_NAMES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_IN = "WHERE folder = (SELECT id FROM folders WHERE path = ?)"
_AT_PATH = "folder = (SELECT id FROM folders WHERE path = ?) AND name = ?"
_AT_OR_BELOW = "(path = ? OR path >= ? AND path < ?)"


class Rows:
    """The tables as one transaction sees them."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._connection = connection

    def put(self, records: Sequence[Record]) -> None:
        new, rows, kept, freed = [], [], [], []
        for record in {record.path: record for record in records}.values():
            row = (*split_path(record.path), *to_row(record))
            old = next(self._select(_AT_PATH, row[:2]), None)
            if old and old[SEARCHED] == row[SEARCHED]:
                kept.append((*old[:2], *row))
                continue
            if old:
                freed.append(old)
            new.append(record)
            rows.append(row)
        self._store(kept)
        self._drop(freed)
        if new:
            self._append(new, rows)

    def remove(self, paths: Iterable[str]) -> list[str]:
        below = f"folder IN (SELECT id FROM folders WHERE {_AT_OR_BELOW})"
        found: set[_Row] = set()
        for path in paths:
            found.update(row[:4] for row in self._select(_AT_PATH, split_path(path)))
            found.update(row[:4] for row in self._select(below, bounds_of(path)))
            for table in ("mount_points", "sources"):
                self._execute(f"DELETE FROM {table} WHERE {_AT_OR_BELOW}", bounds_of(path))
        self._drop(found)
        self._connection.executemany(
            """DELETE FROM folders
               WHERE path = ? AND NOT EXISTS (SELECT 1 FROM files WHERE folder = id)""",
            {row[2:3] for row in found},
        )
        return sorted(join_path(*row[2:]) for row in found)

    def add_checksums(self) -> None:
        # Not by a function that SQLite calls, since Ctrl-C in one comes back as a database error.
        page, last = f"SELECT {_ROW} FROM files WHERE slot > ? ORDER BY slot LIMIT 256", -1
        while rows := self._execute(page, (last,)).fetchall():
            self._connection.executemany(
                "UPDATE files SET checksum = ? WHERE slot = ?",
                [(_checksum_of(row), row[0]) for row in rows],
            )
            last = rows[-1][0]

    def get(self, path: str) -> Record | None:
        return next(map(_from_row, self._select(_AT_PATH, split_path(path))), None)

    def get_by_slot(self, slot: int) -> Record:
        """The file that has this slot."""
        [row] = self._select("slot = ?", self.owner_of(slot)[1:])
        return _from_row(row)

    def runs_with_term(self, term: str, start: int, end: int) -> list[tuple[int, int]]:
        """The (first slot, count) of the files with this term that may reach into the range."""
        query = """SELECT slot, slots FROM terms WHERE term = ? AND slot < ?
                   AND slot >= coalesce((SELECT max(slot) FROM files WHERE slot <= ?), 0)"""
        return self._execute(query, (term, end, start)).fetchall()

    def owner_of(self, slot: int) -> tuple[bytes, int]:
        """The path, as bytes to sort by, and the first slot of the file that has this slot."""
        query = """SELECT path, name, slot FROM files JOIN folders ON folders.id = folder
                   WHERE slot = (SELECT max(slot) FROM files WHERE slot <= :slot)
                   AND slot + slots > :slot"""
        if not (found := self._execute(query, {"slot": slot}).fetchone()):
            raise sqlite3.DatabaseError("a file's row is missing")
        folder, name, first = found
        return os.path.join(folder, name), first

    def slots_of(self, paths: Iterable[str]) -> list[int]:
        query = f"SELECT slot, slots FROM files WHERE {_AT_PATH}"
        runs = (run for path in paths for run in self._execute(query, split_path(path)))
        return [slot for first, count in runs for slot in range(first, first + count)]

    def listing(self, folder: str) -> dict[str, Summary]:
        query = f"SELECT name, stamp, state, reason, contents, unchecked = x'' FROM files {_IN}"
        rows = self._execute(query, (os.fsencode(folder),))
        return {row[0].decode(*_FILE_NAMES): tuple.__new__(Summary, row[1:]) for row in rows}

    def names(self, folder: str) -> set[str]:
        # As one string, since a row for each name would take several times as long.
        failed = f"SELECT slot FROM files {_IN} AND state > 3 AND state = {State.FAILED:d}"
        query = f"""SELECT CAST(group_concat(name, '/') AS BLOB) FROM files {_IN}
                    AND slot NOT IN ({failed})"""
        (names,) = self._execute(query, (os.fsencode(folder),) * 2).fetchone()
        return set(names.decode(*_FILE_NAMES).split("/")) if names else set()

    def put_sources(self, sources: Iterable[SourceRecord]) -> None:
        rows = ((os.fsencode(each.path), each.owner, json.dumps(each)) for each in sources)
        self._connection.executemany("REPLACE INTO sources VALUES (?, ?, ?)", rows)

    def sources_under(self, root: str) -> list[SourceRecord]:
        rows = self._execute(f"SELECT record FROM sources WHERE {_AT_OR_BELOW}", bounds_of(root))
        return [SourceRecord(*json.loads(record)) for (record,) in rows]

    def paths_of_source(self, owner: str) -> list[str]:
        rows = self._execute("SELECT path FROM sources WHERE owner = ? ORDER BY path", (owner,))
        return [os.fsdecode(path) for (path,) in rows]

    def folders(self, roots: Iterable[str] | None) -> dict[int, bytes]:
        """The folders at or below `roots`, or all, by their ids."""
        if roots is None:
            return dict(self._execute("SELECT id, path FROM folders"))
        query = f"SELECT id, path FROM folders WHERE {_AT_OR_BELOW}"
        return dict(row for root in roots for row in self._execute(query, bounds_of(root)))

    def without_barcodes(self) -> list[tuple[int, int, int]]:
        """The slot, folder and state of each failed file and unindexed picture."""
        return self._execute("SELECT slot, folder, state FROM files WHERE state > 3").fetchall()

    def _select(self, condition: str, values: Sequence[object]) -> Iterator[_Row]:
        for row in self._execute(f"SELECT {_ROW}, checksum FROM files WHERE {condition}", values):
            if _checksum_of(row[:-1]) != row[-1]:
                raise sqlite3.DatabaseError("a file's row does not match its checksum")
            yield row[:-1]

    def _store(self, rows: list[_Row]) -> list[int]:
        """Write the rows, and give the id of each one's folder."""
        ids = {folder: self._ensure_folder(folder) for folder in dict.fromkeys(r[2] for r in rows)}
        self._connection.executemany(
            f"REPLACE INTO files VALUES (?, ?, ?, ?, {'?, ' * len(FIELDS)}?)",
            ((*row[:2], ids[row[2]], *row[3:], _checksum_of(row)) for row in rows),
        )
        return [ids[row[2]] for row in rows]

    def _ensure_folder(self, path: bytes) -> int:
        found = self._execute("SELECT id FROM folders WHERE path = ?", (path,)).fetchone()
        insert = "INSERT INTO folders (path) VALUES (?)"
        return int(found[0]) if found else self._execute(insert, (path,)).lastrowid or 0

    def _append(self, records: list[Record], rows: list[tuple[Any, ...]]) -> None:
        last = next(self._select("slot = (SELECT max(slot) FROM files)", ()), (0, 0))
        first = slot = last[0] + last[1]
        numbered = []
        for record, row in zip(records, rows, strict=True):
            numbered.append((slot, count := slots_for(record), *row))
            slot += count
        self._connection.executemany(
            "INSERT INTO terms VALUES (?, ?, ?)",
            (
                (term, *row[:2])
                for record, row in zip(records, numbered, strict=True)
                if record.block and record.block.keywords
                for term in record.block.keywords.terms
            ),
        )
        Columns(self._connection).append(first, records, self._store(numbered))

    def _drop(self, rows: Collection[_Row]) -> None:
        for table in ("files", "terms"):
            self._connection.executemany(
                f"DELETE FROM {table} WHERE slot = ?", (row[:1] for row in rows)
            )
        Columns(self._connection).vacate([row[:2] for row in rows])


def _from_row(row: _Row) -> Record:
    return from_row(join_path(*row[2:4]), row[4:])


def _checksum_of(row: _Row) -> bytes:
    return xxhash.xxh3_64_digest(ascii(row[:-1]).encode() + (row[-1] or b""))
