"""Which rows a scope covers, as SQL."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from dicombar.index.model import Scope, key_of
from dicombar.index.packing import bounds_of, split_path
from dicombar.index.postgres.schema import INDEXED_BYTES, Connection

AT_OR_BELOW = f"""
unnest(%(low)s::bytea[], %(high)s::bytea[]) AS place (low, high)
WHERE host = %(host)s AND path >= low AND path < high
AND substr(path, 1, {INDEXED_BYTES}) BETWEEN substr(low, 1, {INDEXED_BYTES}) AND high
"""
"""Follows `FROM a_table,` and takes `Selector.places`. The table's paths end in a slash."""


class Condition(NamedTuple):
    """A WHERE clause that suits `files` and every table of barcodes, with its named values."""

    sql: str
    values: dict[str, Any]

    def narrowed(self, sql: str, **values: Any) -> "Condition":
        return Condition(f"{self.sql} AND {sql}", self.values | values)


def signed(key: int) -> int:
    """A key as `bigint` holds it."""
    return key - 2**63


def unsigned(key: int) -> int:
    return key + 2**63


def stored_key(text: str) -> int:
    return signed(key_of(text))


def with_slash(path: str | bytes) -> bytes:
    return os.path.join(os.fsencode(path), b"")


def without_slash(path: bytes) -> str:
    return os.fsdecode(os.path.dirname(path))


class Selector:
    """Turns one host's paths into the numbers of rows, within one transaction."""

    def __init__(self, connection: Connection, host: bytes) -> None:
        self.connection, self.host = connection, host

    def column(self, query: str, values: Any = None) -> list[Any]:
        return [value for (value,) in self.connection.execute(query, values, binary=True)]

    def places(self, paths: Iterable[str]) -> dict[str, Any]:
        bounds = [bounds_of(path) for path in paths]
        return {"host": self.host, "low": [b[1] for b in bounds], "high": [b[2] for b in bounds]}

    def folders_under(self, paths: Iterable[str]) -> list[int]:
        return self.column(f"SELECT folder FROM folders, {AT_OR_BELOW}", self.places(paths))

    def files_at(self, paths: Iterable[str]) -> dict[str, int]:
        paths = list(paths)
        # Not a join: in a bulk load the planner's statistics lag far behind, and it might choose
        # to scan a whole table for each batch.
        query = """
            SELECT n, (SELECT file FROM files WHERE name = wanted.name AND folder = (
                SELECT folder FROM folders WHERE host = %s AND sha256(path) = sha256(wanted.path)
            )) FROM unnest(%b::bytea[], %b::bytea[]) WITH ORDINALITY AS wanted (path, name, n)"""
        parts = [split_path(path) for path in paths]
        values = self.host, [with_slash(folder) for folder, _ in parts], [n for _, n in parts]
        rows = self.connection.execute(query, values).fetchall() if paths else []
        return {paths[n - 1]: file for n, file in rows if file}

    def everywhere(self, scope: Scope) -> Condition:
        """Without roots, that is on every host."""
        where = Condition("true", {})
        if scope.roots:
            inside, named = "folder = ANY(%(folders)s::bigint[])", self.files_at(scope.roots)
            where = where.narrowed(
                f"({inside} OR file = ANY(%(files)s::bigint[]))" if named else inside,
                folders=self.folders_under(scope.roots),
                files=list(named.values()),
            )
        if scope.without:
            without = self.folders_under(scope.without)
            where = where.narrowed("folder <> ALL(%(without)s::bigint[])", without=without)
        if scope.modalities:
            keys = [stored_key(each) for each in scope.modalities]
            where = where.narrowed("modality_key = ANY(%(modalities)s::bigint[])", modalities=keys)
        if scope.series is not None:
            where = where.narrowed("series_key = %(series)s", series=signed(scope.series))
        if scope.terms:
            where = where.narrowed(
                "file IN (SELECT file FROM files WHERE term_keys @> %(terms)s::bigint[])",
                terms=[stored_key(each) for each in scope.terms],
            )
        return where

    def here(self, scope: Scope) -> Condition:
        """This host's files that have frames or, in a scope of regions, those."""
        ours = "folder IN (SELECT folder FROM folders WHERE host = %(host)s)"
        return self.everywhere(scope).narrowed(f"{unit_of(scope)} > 0 AND {ours}", host=self.host)


def unit_of(scope: Scope) -> str:
    """The column of `files` that counts what the scope is searched for."""
    return "regions" if scope.regions else "frames"
