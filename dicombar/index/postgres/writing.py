"""Changes to the tables.

Locks are taken in one order, so writers cannot deadlock: the schema's, if a table is lacking; the
host's, shared by those that add and held alone by one that removes; then folders, sorted.
"""

import json
import os
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dicombar.block import Block
from dicombar.index.model import Record, SourceRecord, key_of
from dicombar.index.packing import FIELDS, SEARCHED, join_path, split_path, to_row
from dicombar.index.postgres.schema import HOST_LOCK, Family, ensure_tables, read_tables, table_name
from dicombar.index.postgres.selection import AT_OR_BELOW, Selector, stored_key, with_slash

# In the tables' order. Files and barcodes both start with the file's number and its four keys.
_FILE_COLUMNS = {
    **dict.fromkeys(("file", "folder", "series_key", "patient_key", "modality_key"), "int8"),
    "path_key": "int8",
    **dict.fromkeys(("frames", "blank_frames", "regions", "blank_regions"), "int4"),
    "tables": "int4[]",
    "term_keys": "int8[]",
    "name": "bytea",
    **{field: "int4" if field == "state" else "bytea" for field in FIELDS},
}
_BARCODE_TYPES = (*["int8"] * 5, "int4", "bytea")
_NOT_SEARCHED = FIELDS[: SEARCHED.start]


class Writer(Selector):
    """The tables as one transaction changes them, for one host."""

    def put(self, records: Sequence[Record]) -> None:
        by_path = {record.path: record for record in records}
        families = {family for each in records if each.block for family in _families(each.block)}
        tables = ensure_tables(self.connection, families)
        self._lock_host(alone=False)
        folders = self._lock_folders({split_path(path)[0] for path in by_path})
        rows = {path: _encoded(to_row(record)) for path, record in by_path.items()}
        if old := self.files_at(by_path):
            kept = self._refresh({file: rows[path] for path, file in old.items()})
            self._drop([file for file in old.values() if file not in kept])
            rows = {path: row for path, row in rows.items() if old.get(path) not in kept}
        self._add([(by_path[path], row) for path, row in rows.items()], folders, tables)

    def remove(self, paths: Collection[str]) -> list[str]:
        self._lock_host(alone=True)
        query = """SELECT file, folder, path, name FROM files JOIN folders USING (folder)
                   WHERE files.folder = ANY(%s::bigint[]) OR file = ANY(%s::bigint[])"""
        wanted = self.folders_under(paths), list(self.files_at(paths).values())
        found = self.connection.execute(query, wanted, binary=True).fetchall()
        self._drop([row[0] for row in found])
        self.connection.execute(
            """DELETE FROM folders WHERE folder = ANY(%s::bigint[])
               AND (SELECT sum(files) FROM tallies WHERE folder = folders.folder) = 0""",
            [list({row[1] for row in found})],
        )
        for table in ("mount_points", "sources"):
            self.connection.execute(f"DELETE FROM {table} USING {AT_OR_BELOW}", self.places(paths))
        return sorted(join_path(*row[2:]) for row in found)

    def put_sources(self, sources: Iterable[SourceRecord]) -> None:
        self._lock_host(alone=True)
        self.connection.cursor().executemany(
            """INSERT INTO sources VALUES (%s, %s, %s, %s) ON CONFLICT (host, sha256(path))
               DO UPDATE SET owner_key = excluded.owner_key, record = excluded.record""",
            [(self.host, with_slash(s.path), stored_key(s.owner), json.dumps(s)) for s in sources],
        )

    def add_mount_point(self, folder: str) -> None:
        insert = "INSERT INTO mount_points VALUES (%s, %s) ON CONFLICT DO NOTHING"
        self.connection.execute(insert, [self.host, with_slash(folder)])

    def _lock_host(self, *, alone: bool) -> None:
        lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        number = key_of(os.fsdecode(self.host)) % 2**31
        self.connection.execute(f"SELECT {lock}(%s, %s)", [HOST_LOCK, number])

    def _lock_folders(self, folders: Iterable[bytes]) -> dict[bytes, int]:
        """Their numbers, by their paths with a slash. Updating a row is what locks it."""
        query = """INSERT INTO folders (host, path) SELECT %s, unnest(%b::bytea[])
                   ON CONFLICT (host, sha256(path)) DO UPDATE SET host = excluded.host
                   RETURNING path, folder"""
        paths = sorted(map(with_slash, folders))
        return dict(self.connection.execute(query, [self.host, paths]).fetchall())

    def _refresh(self, rows: Mapping[int, Sequence[Any]]) -> set[int]:
        """Update, and return, the files whose barcodes stand. That spares their graphs."""
        query = f"SELECT file, {', '.join(FIELDS[SEARCHED])} FROM files WHERE file = ANY(%s)"
        stored = self.connection.execute(query, [list(rows)], binary=True)
        kept = {file for file, *searched in stored if searched == rows[file][SEARCHED]}
        self.connection.cursor().executemany(
            f"UPDATE files SET {' = %s, '.join(_NOT_SEARCHED)} = %s WHERE file = %s",
            [(*rows[file][: SEARCHED.start], file) for file in kept],
        )
        return kept

    def _drop(self, files: list[int]) -> None:
        if files:
            for table in ("files", *map(table_name, read_tables(self.connection).values())):
                self.connection.execute(f"DELETE FROM {table} WHERE file = ANY(%s)", [files])

    def _add(
        self,
        new: Sequence[tuple[Record, Sequence[Any]]],
        folders: Mapping[bytes, int],
        tables: Mapping[Family, int],
    ) -> None:
        numbers = "SELECT nextval('file_numbers') FROM generate_series(1, %s)"
        files: list[tuple[Any, ...]] = []
        barcodes: dict[int, list[tuple[Any, ...]]] = {}
        for file, (record, row) in zip(self.column(numbers, [len(new)]), new, strict=True):
            (folder, name), block = split_path(record.path), record.block or Block(b"", {})
            filters = record.series, record.identity.patient, record.identity.modality
            keys = file, folders[with_slash(folder)], *map(stored_key, filters)
            held = sorted(tables[family] for family in _families(block))
            terms = [*map(stored_key, block.keywords.terms)] if block.keywords else None
            files.append((*keys, stored_key(record.path), *_counts(block), held, terms, name, *row))
            for family in _families(block):
                rows = barcodes.setdefault(tables[family], [])
                rows.extend((*keys, *each) for each in _barcodes(block, family))
        self._copy(f"files ({', '.join(_FILE_COLUMNS)})", [*_FILE_COLUMNS.values()], files)
        for number, rows in barcodes.items():
            self._copy(table_name(number), _BARCODE_TYPES, rows)

    def _copy(self, target: str, types: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        with self.connection.cursor().copy(f"COPY {target} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)


def _encoded(row: Iterable[Any]) -> list[Any]:
    return [each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in row]


def _families(block: Block) -> list[Family]:
    of_regions = [Family(scheme, True) for scheme in block.region_codes if block.regions]
    return [Family(scheme, False) for scheme in block.codes] + of_regions


def _counts(block: Block) -> tuple[int, int, int, int]:
    blank_frames = sum(map(block.is_blank, range(1, block.frames + 1)))
    return block.frames, blank_frames, len(block.regions), sum(r.blank for r in block.regions)


def _barcodes(block: Block, family: Family) -> Iterator[tuple[int, bytes]]:
    """The position of each that is not blank, and its bits in the binary form of the type `bit`."""
    scheme, length = family.scheme, struct.pack(">i", 8 * family.scheme.size)
    if family.of_regions:
        for n, region in enumerate(block.regions):
            if not region.blank:
                yield block.frames + n, length + block.region_code(scheme, n + 1)
    else:
        for n in range(block.frames):
            if not block.is_blank(n + 1):
                yield n, length + block.code(scheme, n + 1)
