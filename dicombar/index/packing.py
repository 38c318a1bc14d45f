"""Records as the values of a row, and paths as bytes, for every back end."""

import json
import os
from collections.abc import Sequence
from typing import Any

from dicombar.block import pack, unpack
from dicombar.index.model import Identity, Match, Record, State

FIELDS = ("stamp", "state", "reason", "contents", "unchecked", "placed", *Identity._fields, "block")
SEARCHED = slice(-1 - len(Identity._fields), None)
"""The end of a row, the identity and the block. While that stands, so does all a search reads."""


def to_row(record: Record) -> tuple[Any, ...]:
    """A value for each of `FIELDS`."""
    block, unchecked = record.block, record.unchecked
    return (
        record.stamp,
        int(record.state),
        record.reason.encode(errors="replace").decode(),
        " ".join(block.contents) if block else "",
        unchecked.to_bytes((unchecked.bit_length() + 7) // 8),
        json.dumps(record.placed) if record.placed else "",
        *record.identity,
        pack(block) if block else None,
    )


def from_row(path: str, row: Sequence[Any], host: str = "") -> Record:
    stamp, state, reason, _, unchecked, placed, *identity, block = row
    return Record(
        path,
        stamp,
        State(state),
        reason,
        Identity(*identity),
        unpack(block) if block else None,
        int.from_bytes(unchecked),
        {owner: tuple(each) for owner, each in json.loads(placed).items()} if placed else {},
        host,
    )


def match_at(distance: float, record: Record, position: int) -> Match:
    """Positions count a file's frames, then its regions, from 0."""
    assert record.block is not None
    if (roi := position + 1 - record.block.frames) < 1:
        return Match(distance, record, position + 1)
    return Match(distance, record, record.block.regions[roi - 1].frame, roi)


def split_path(path: str) -> tuple[bytes, bytes]:
    return os.path.split(os.fsencode(path))


def join_path(folder: bytes, name: bytes) -> str:
    return os.fsdecode(os.path.join(folder, name))


def bounds_of(folder: str) -> tuple[bytes, bytes, bytes]:
    """The folder, the least path below it, and the least after those."""
    prefix = os.fsencode(os.path.join(folder, ""))
    return os.fsencode(folder), prefix, prefix[:-1] + bytes([prefix[-1] + 1])
