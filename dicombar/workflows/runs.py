"""The runs over files, from a user's arguments. The command and the Python API both start here."""

import contextlib
from collections.abc import Generator, Iterable

from dicombar.files import StrPath, resolve, resolve_roots
from dicombar.index import open_index
from dicombar.workflows.captioner import open_captioner
from dicombar.workflows.catalog import Rois, gather
from dicombar.workflows.indexing import Indexer, forget_files, index_files
from dicombar.workflows.kinds import KindNames, jobs_for, kinds_to_store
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
    rois: Rois = None,
    roi_names: bool = False,
    keywords: StrPath | None = None,
    concepts: StrPath | None = None,
    output: StrPath | None = None,
    dry_run: bool = False,
    index: StrPath | None = None,
    jobs: int | None = None,
) -> Run:
    roots, wanted = resolve_roots(paths), kinds_to_store(kinds)
    captioner, jobs = (
        open_captioner(keywords, concepts),
        jobs_for(wanted, jobs, keywords=bool(keywords)),
    )
    with contextlib.nullcontext() if dry_run else open_index(index) as opened:
        catalog = gather(roots, None if output else opened, rois, names=roi_names)
        tagger = Tagger(wanted, dry_run, catalog, captioner)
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
    paths: Paths,
    *,
    kinds: KindNames = None,
    rois: Rois = None,
    roi_names: bool = False,
    keywords: StrPath | None = None,
    concepts: StrPath | None = None,
    index: StrPath | None = None,
    jobs: int | None = None,
) -> Run:
    roots, wanted = resolve_roots(paths), kinds_to_store(kinds)
    captioner, jobs = (
        open_captioner(keywords, concepts),
        jobs_for(wanted, jobs, keywords=bool(keywords)),
    )
    with open_index(index) as opened:
        indexer = Indexer(
            wanted, catalog=gather(roots, opened, rois, names=roi_names), captioner=captioner
        )
        yield from index_files(roots, indexer, opened, jobs)


def forget(paths: Paths, *, index: StrPath | None = None) -> Run:
    from dicombar.workflows.thumbnails import purge_thumbnails

    with open_index(index) as opened:
        purge_thumbnails(opened, roots := resolve_roots(paths))
        yield from forget_files(roots, opened)
