"""Names by their character trigrams, on disk, after SimString (Okazaki and Tsujii, 2010).

Names are grouped by how many trigrams they have, because only those of about a phrase's size can
be like it. Within a group, each trigram has the list of the names that hold it.
"""

import contextlib
import math
import os
import re
import sqlite3
import tempfile
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dicombar.learn.concepts.sources import Concept

FORMAT_VERSION = 1
THRESHOLD = 0.7
"""The least Jaccard similarity of a match: QuickUMLS's default, as is the next."""
WINDOW = 5
"""The most words in a phrase."""

_MIN_LETTERS = 3
_FILLERS = frozenset(["of", "the", "nos"])  # keywords have no stop words; NOS is "not specified"
_SEMANTIC_TAG = re.compile(r" \([a-z /]+\)$")  # SNOMED's, as in "Liver (body structure)"
_TYPOGRAPHY = re.compile("[\u2010-\u201f]")  # dashes and curly quotes, which part words too
_WORD = re.compile(r"[a-z0-9]+")
_PLURAL = re.compile(r"(?<=[a-z]{2}[^aeiu\W])ies\b|(?<=ss)es\b|(?<=[a-z]{2}[^isu\W])s\b")
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TEMPORARY TABLE unsorted (size INTEGER, phrase TEXT, code TEXT, name TEXT);
CREATE TABLE names (
    size INTEGER, number INTEGER, code TEXT, name TEXT, PRIMARY KEY (size, number)
) WITHOUT ROWID;
CREATE TABLE lists (size INTEGER, trigram TEXT, numbers BLOB, UNIQUE (size, trigram));
"""


def normalise(text: str) -> str:
    """Lower-case words without accents, plural endings or punctuation."""
    text = unicodedata.normalize("NFKD", _SEMANTIC_TAG.sub("", text).lower())
    words = _WORD.findall(_TYPOGRAPHY.sub(" ", text).encode("ascii", "ignore").decode())
    phrase = " ".join([word for word in words if word not in _FILLERS])
    return _PLURAL.sub(lambda ending: "y" if ending[0] == "ies" else "", phrase)


def trigrams_of(phrase: str) -> set[str]:
    """Of each word with a space on either side, so that "lobe of lung" equals "lung lobe"."""
    padded = [f" {word} " for word in phrase.split()]
    return {word[n : n + 3] for word in padded for n in range(len(word) - 2)}


def build(path: Path, concepts: Iterable[Concept]) -> bool:
    """Write the index, unless no name is usable. It appears under `path` only when whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix="unfinished-") as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with contextlib.closing(sqlite3.connect(draft)) as connection, connection:
            connection.executescript(_SCHEMA)
            connection.executemany("INSERT INTO unsorted VALUES (?, ?, ?, ?)", _usable(concepts))
            connection.execute("CREATE INDEX by_size ON unsorted (size)")
            sizes = connection.execute("SELECT DISTINCT size FROM unsorted").fetchall()
            for (size,) in sizes:
                _index_group(connection, size)
        if sizes:
            os.replace(draft, path)
    return bool(sizes)


def look_up(connection: sqlite3.Connection, phrase: str) -> tuple[float, list[Concept]]:
    """The highest similarity of a name to a normalised phrase, and the concepts that reach it."""
    trigrams = trigrams_of(phrase)
    count = len(trigrams)
    query = f"SELECT numbers FROM lists WHERE size = ? AND trigram IN ({','.join('?' * count)})"
    best, found = THRESHOLD, list[tuple[int, int]]()
    sizes = range(max(1, math.floor(count * THRESHOLD)), math.ceil(count / THRESHOLD) + 1)
    for size in sorted(sizes, key=lambda size: abs(size - count)):
        if min(size, count) / max(size, count) < best:
            continue
        lists = b"".join(numbers for (numbers,) in connection.execute(query, [size, *trigrams]))
        shared = np.bincount(np.frombuffer(lists, np.uintc), minlength=1)
        most = int(shared.max())
        similarity = most / (size + count - most)
        if similarity > best:
            best, found = similarity, []
        if similarity == best:
            found += [(size, int(number)) for number in np.flatnonzero(shared == most)]
    query = "SELECT code, name FROM names WHERE size = ? AND number = ?"
    rows = sorted(connection.execute(query, key).fetchone() for key in found)
    return best, [Concept(*row) for row in rows]


def _usable(concepts: Iterable[Concept]) -> Iterator[tuple[int, str, str, str]]:
    for concept in concepts:
        phrase = normalise(concept.name)
        # A name of over twice the words of the longest phrase will not be like it.
        if len(phrase) >= _MIN_LETTERS and phrase.count(" ") < 2 * WINDOW:
            yield len(trigrams_of(phrase)), phrase, concept.code, concept.name


def _index_group(connection: sqlite3.Connection, size: int) -> None:
    """Memory follows the one group, not the table."""
    names: dict[tuple[str, str], str] = {}
    query = "SELECT phrase, code, name FROM unsorted WHERE size = ? ORDER BY rowid"
    for phrase, code, name in connection.execute(query, [size]):
        names.setdefault((phrase, code), _SEMANTIC_TAG.sub("", name))
    lists: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
    for number, (phrase, _) in enumerate(names):
        for trigram in trigrams_of(phrase):
            lists[trigram].append(number)
    connection.executemany(
        "INSERT INTO names VALUES (?, ?, ?, ?)",
        ((size, number, code, name) for number, ((_, code), name) in enumerate(names.items())),
    )
    connection.executemany(
        "INSERT INTO lists VALUES (?, ?, ?)",
        ((size, trigram, numbers.tobytes()) for trigram, numbers in sorted(lists.items())),
    )
