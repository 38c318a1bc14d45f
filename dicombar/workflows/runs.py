"""The runs over files, from a user's arguments. The command and the Python API both start here."""

import contextlib
from collections.abc import Generator, Iterable

from dicombar.files import StrPath, resolve, resolve_roots
from dicombar.index import open_index
from dicombar.workflows.indexing import Indexer, forget_files, index_files
from dicombar.workflows.kinds import KindNames, resolve_kinds
from dicombar.workflows.mirror import mirror_files
from dicombar.workflows.outcomes import Outcome
from dicombar.workflows.tag import Tagger, tag_files
from dicombar.workflows.untag import untag_files
from dicombar.workflows.verify import verify_files

Paths = StrPath | Iterable[StrPath]
Run = Generator[Outcome, None, None]


def tag(
    paths: Paths,
    *,
    kinds: KindNames = None,
    output: StrPath | None = None,
    dry_run: bool = False,
    index: StrPath | None = None,
    jobs: int | None = None,
) -> Run:
    roots, tagger = resolve_roots(paths), Tagger(resolve_kinds(kinds), dry_run)
    with contextlib.nullcontext() if dry_run else open_index(index) as opened:
        if output is None:
            yield from tag_files(roots, tagger, opened, jobs)
        elif roots:
            yield from mirror_files(roots, resolve(output), tagger, opened, jobs)


def untag(paths: Paths, *, index: StrPath | None = None, jobs: int | None = None) -> Run:
    with open_index(index) as opened:
        yield from untag_files(resolve_roots(paths), opened, jobs)


def verify(paths: Paths, *, jobs: int | None = None) -> Run:
    yield from verify_files(resolve_roots(paths), jobs)


def add_to_index(
    paths: Paths, *, kinds: KindNames = None, index: StrPath | None = None, jobs: int | None = None
) -> Run:
    indexer = Indexer(resolve_kinds(kinds))
    with open_index(index) as opened:
        yield from index_files(resolve_roots(paths), indexer, opened, jobs)


def forget(paths: Paths, *, index: StrPath | None = None) -> Run:
    with open_index(index) as opened:
        yield from forget_files(resolve_roots(paths), opened)
