"""The embedded index's tables. A new index takes the same steps as one that is upgraded."""

import sqlite3

from dicombar.index.columns import Columns
from dicombar.index.rows import Rows

_TABLES = """
CREATE TABLE folders (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE);
CREATE TABLE mount_points (path BLOB PRIMARY KEY);
CREATE TABLE files (
    slot INTEGER PRIMARY KEY,  -- the first of the file's run of slots in the columns
    slots INTEGER NOT NULL,
    folder INTEGER NOT NULL,
    name BLOB NOT NULL,
    stamp TEXT NOT NULL, state INTEGER NOT NULL, reason TEXT NOT NULL, contents TEXT NOT NULL,
    unchecked BLOB NOT NULL, placed TEXT NOT NULL,
    modality TEXT NOT NULL, patient TEXT NOT NULL,
    study TEXT NOT NULL, series TEXT NOT NULL, instance TEXT NOT NULL,
    frame_of_reference TEXT NOT NULL,
    block BLOB,
    UNIQUE (folder, name)
);
CREATE INDEX files_without_barcodes ON files (folder, state) WHERE state > 3;
CREATE TABLE sources (path BLOB PRIMARY KEY, owner TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX sources_by_owner ON sources (owner);
CREATE TABLE terms (
    term TEXT NOT NULL, slot INTEGER NOT NULL, slots INTEGER NOT NULL, PRIMARY KEY (term, slot)
) WITHOUT ROWID;
CREATE INDEX terms_by_slot ON terms (slot);
CREATE TABLE columns (
    segment INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (segment, name)
);
"""


def _create_tables(connection: sqlite3.Connection) -> None:
    for statement in _TABLES.split(";"):
        connection.execute(statement)


def _add_checksums(connection: sqlite3.Connection) -> None:
    """Those of the columns have a table, since changing a cell rewrites the blob beside it."""
    connection.execute("ALTER TABLE files ADD COLUMN checksum BLOB")
    connection.execute(
        """CREATE TABLE checksums (
               segment INTEGER NOT NULL, name TEXT NOT NULL, checksum BLOB NOT NULL,
               PRIMARY KEY (segment, name)
           ) WITHOUT ROWID"""
    )
    Rows(connection).add_checksums()
    Columns(connection).add_checksums()


_STEPS = (_create_tables, _add_checksums)
FORMAT_VERSION = len(_STEPS)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring an empty or older index to this format, within the caller's transaction."""
    for version in range(version_of(connection), FORMAT_VERSION):
        _STEPS[version](connection)
        connection.execute(f"PRAGMA user_version = {version + 1}")
