"""The node's persistent queue: each object taken in, and what is still owed to it.

It is an SQLite file in the store. A later format must raise FORMAT_VERSION and convert this one.
"""

import contextlib
import enum
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from dicombar.errors import DicombarError, UsageError
from dicombar.files import sync_file, sync_folder
from dicombar.files.discover import NODE_FOLDER

FORMAT_VERSION = 1
"""Of the whole store: these tables, and the names of its folders and files."""


class Stage(enum.IntEnum):
    """The numbers are stored."""

    RECEIVED = 0
    TO_DELETE = 1
    EXAMINED = 2
    """Tagged, or found not to be taggable. Only now is it forwarded."""
    DELETED = 3


_UNFINISHED = f"stage < {Stage.EXAMINED}"
_SCHEMA = f"""
BEGIN;
CREATE TABLE objects (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    instance TEXT NOT NULL,
    path TEXT NOT NULL,  -- relative to the store
    stage INTEGER NOT NULL DEFAULT {Stage.RECEIVED},
    conflicted INTEGER NOT NULL DEFAULT 0,
    digest BLOB,  -- of a deleted object, so that a later conflict is still noticed
    warning TEXT,  -- from a destination
    untagged TEXT  -- why
);
CREATE INDEX objects_by_instance ON objects (instance);
CREATE INDEX unfinished_objects ON objects (stage) WHERE {_UNFINISHED};
CREATE INDEX untagged_objects ON objects (stage, untagged) WHERE untagged NOTNULL;
CREATE TABLE deliveries (  -- those not yet made
    number INTEGER NOT NULL REFERENCES objects ON DELETE CASCADE,
    destination TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due REAL NOT NULL DEFAULT 0,
    failure TEXT,  -- why it was given up
    PRIMARY KEY (number, destination)
) WITHOUT ROWID;
CREATE INDEX waiting_deliveries ON deliveries (destination, number) WHERE failure IS NULL;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT
"""
_ENTRY = "number, instance, path, stage, conflicted, digest"
_AFRESH = "attempts = 0, due = 0, failure = NULL"


class LedgerError(DicombarError):
    """The queue cannot be read or written."""


@dataclass(frozen=True)
class Entry:
    number: int
    """What the log calls the object."""
    instance: str
    path: str
    stage: int = Stage.RECEIVED
    conflicted: bool = False
    digest: bytes | None = None


@dataclass(frozen=True)
class Delivery:
    number: int
    path: str
    destination: str
    attempts: int


@dataclass(frozen=True)
class Problem:
    number: int
    path: str
    problem: str
    destination: str | None
    reason: str


class Ledger:
    """Shared by all threads. A change survives a kill at once, and a power cut after `sync`."""

    def __init__(self, store: str, *, create: bool = False) -> None:
        self._path = os.path.join(store, NODE_FOLDER, "queue.sqlite")
        if not os.path.exists(self._path):
            if not create:
                raise UsageError("not a node's store, or not yours to read", store)
            os.close(os.open(self._path, os.O_CREAT, 0o600))  # SQLite's journal takes this mode
        self._lock = threading.Lock()
        with self._explaining():
            self._db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise LedgerError("made by a later release", self._path, "upgrade dicombar")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
            )
            if not version:
                self._db.executescript(_SCHEMA)
        self.unfinished(Stage.RECEIVED)  # the first read creates the journal
        self._journal = os.open(self._path + "-wal", os.O_RDONLY)
        sync_folder(os.path.dirname(self._path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            os.close(self._journal)
            self._db.close()

    def sync(self) -> None:
        """What `synchronous = FULL` adds to a commit, but outside the lock, so senders share it."""
        sync_file(self._journal)

    def add(
        self, instance: str, path: str, destinations: Sequence[str], *, conflicted: bool
    ) -> Entry:
        with self._transaction() as db:
            insert = "INSERT INTO objects (instance, path) VALUES (?, ?)"
            number = db.execute(insert, (instance, path)).lastrowid or 0
            db.executemany(
                "INSERT INTO deliveries (number, destination) VALUES (?, ?)",
                [(number, each) for each in destinations],
            )
            if conflicted:
                db.execute("UPDATE objects SET conflicted = 1 WHERE instance = ?", (instance,))
        return Entry(number, instance, path, conflicted=conflicted)

    def forget(self, number: int) -> None:
        self._change("DELETE FROM objects WHERE number = ?", number)

    def with_instance(self, instance: str) -> list[Entry]:
        return self._entries("instance = ?", instance)

    def unfinished(self, stage: Stage) -> list[Entry]:
        return self._entries(f"{_UNFINISHED} AND stage = ?", stage)

    def untagged_because(self, reason: str, limit: int) -> list[Entry]:
        """Some of those still in the store whose reason starts so."""
        condition = f"stage = {Stage.EXAMINED} AND untagged NOTNULL AND instr(untagged, ?) = 1"
        return self._entries(condition, reason, limit)

    def set_examined(self, untagged: Mapping[int, str | None]) -> None:
        """Takes each object's number, with the reason if it should have been tagged and was not."""
        with self._transaction() as db:
            db.executemany(
                f"UPDATE objects SET untagged = ?, stage = CASE stage WHEN {Stage.RECEIVED}"
                f" THEN {Stage.EXAMINED} ELSE stage END WHERE number = ?",
                [(why, number) for number, why in untagged.items()],
            )

    def set_stage(self, number: int, stage: Stage, digest: bytes | None = None) -> None:
        update = "UPDATE objects SET stage = ?, digest = ? WHERE number = ?"
        self._change(update, stage, digest, number)

    def due(self, destination: str, limit: int) -> list[Delivery]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT number, path, destination, attempts FROM deliveries"
                " JOIN objects USING (number) WHERE destination = ? AND failure IS NULL"
                " AND due <= ? AND stage = ? ORDER BY number LIMIT ?",
                (destination, time.time(), Stage.EXAMINED, limit),
            )
            return [Delivery(*row) for row in rows]

    def set_delivered(self, delivery: Delivery, warning: str | None, *, delete: bool) -> None:
        number = delivery.number
        with self._transaction() as db:
            remove = "DELETE FROM deliveries WHERE number = ? AND destination = ?"
            db.execute(remove, (number, delivery.destination))
            if warning:
                note = f"{delivery.destination} answered {warning}"
                db.execute("UPDATE objects SET warning = ? WHERE number = ?", (note, number))
            if delete:
                db.execute(
                    "UPDATE objects SET stage = :stage WHERE number = :n AND warning IS NULL"
                    " AND NOT EXISTS (SELECT 1 FROM deliveries WHERE number = :n)",
                    {"stage": Stage.TO_DELETE, "n": number},
                )

    def set_undelivered(
        self, delivery: Delivery, *, wait: float = 0, failure: str | None = None
    ) -> None:
        """Try again after `wait` seconds or, given a `failure`, not until it is resent."""
        self._change(
            "UPDATE deliveries SET attempts = attempts + 1, due = ?, failure = ?"
            " WHERE number = ? AND destination = ?",
            *(time.time() + wait, failure, delivery.number, delivery.destination),
        )

    def end_waits(self) -> None:
        self._change("UPDATE deliveries SET due = 0 WHERE due > 0")

    def resend(self, number: int | None = None) -> int:
        """Queue one object's failed deliveries again, or all. Returns how many there were."""
        update = f"UPDATE deliveries SET {_AFRESH} WHERE failure NOTNULL"
        return self._change(f"{update} AND number = ?", number) if number else self._change(update)

    def redirect(self, old: str, new: str) -> int:
        update = f"UPDATE OR REPLACE deliveries SET destination = ?, {_AFRESH}"
        return self._change(f"{update} WHERE destination = ?", new, old)

    def backlog(self) -> dict[str, tuple[int, int]]:
        """How many deliveries wait, and how many have failed, by destination."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT destination, count(*), count(failure) FROM deliveries GROUP BY destination"
            )
            return {name: (total - failed, failed) for name, total, failed in rows}

    def problems(self) -> list[Problem]:
        with self._transaction() as db:
            rows = db.execute(
                f"""
                SELECT number, path, 'undelivered', destination, failure
                    FROM deliveries JOIN objects USING (number) WHERE failure NOTNULL
                UNION ALL SELECT number, path, 'conflict', NULL, 'another object has its UID'
                    FROM objects WHERE conflicted AND stage != {Stage.DELETED}
                UNION ALL SELECT number, path, 'warning', NULL, warning
                    FROM objects WHERE warning NOTNULL
                UNION ALL SELECT number, path, 'untagged', NULL, untagged
                    FROM objects WHERE untagged NOTNULL AND stage != {Stage.DELETED}
                ORDER BY 1, 3
                """
            )
            return [Problem(*row) for row in rows]

    def _entries(self, condition: str, value: object, limit: int = -1) -> list[Entry]:
        with self._transaction() as db:
            query = f"SELECT {_ENTRY} FROM objects WHERE {condition} ORDER BY number LIMIT ?"
            return [Entry(*row) for row in db.execute(query, (value, limit))]

    def _change(self, statement: str, *values: object) -> int:
        with self._transaction() as db:
            return db.execute(statement, values).rowcount

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining(), self._db:
            yield self._db

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LedgerError(f"cannot use the queue: {error}", self._path) from error
