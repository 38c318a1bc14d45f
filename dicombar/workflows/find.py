"""Rank indexed images by the Hamming distance of their barcodes to a query's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from dicombar.barcodes import Kind
from dicombar.block import Scheme
from dicombar.errors import UsageError
from dicombar.files import StrPath
from dicombar.index import Index, Match, Probe, Scope
from dicombar.pixels import Source
from dicombar.rois.given import Outline
from dicombar.workflows.catalog import gather
from dicombar.workflows.freshness import HitChecker
from dicombar.workflows.hits import Hit, Results
from dicombar.workflows.indexing import Indexer, index_files
from dicombar.workflows.kinds import check_kinds, kinds_to_store
from dicombar.workflows.outcomes import Outcome, Status
from dicombar.workflows.provenance import Provenance
from dicombar.workflows.queries import Query, QueryReader, read_queries

Watcher = Callable[[Iterator[Outcome], Sequence[str]], Iterable[Outcome]]
"""Passes on the outcomes of a run over some roots, to show progress."""

_QUERIES_AT_ONCE = 2048


@dataclass(frozen=True)
class Search:
    """What to rank by, and what to leave out."""

    kinds: Sequence[Kind]
    k: int = 10
    modalities: Sequence[str] = ()
    other_series: bool = False
    other_patients: bool = False
    by: Literal["image", "series"] = "image"
    frame: int | None = None
    roi: int | None = None
    outline: Outline | StrPath | None = None
    """A box, a mask or a mask's file. With this or `roi`, regions are searched."""

    def __post_init__(self) -> None:
        if self.k < 1:
            raise UsageError(f"k must be 1 or more, not {self.k}")
        if self.by not in ("image", "series"):
            raise UsageError(f"cannot rank by {self.by!r}", mend="choose image or series")
        if self.roi is not None and self.outline is not None:
            raise UsageError("give one region: by its number, as a box or as a mask")
        check_kinds(self.kinds, for_regions=self.for_regions)

    @property
    def for_regions(self) -> bool:
        return self.roi is not None or self.outline is not None

    @property
    def schemes(self) -> list[Scheme]:
        return [Scheme.of(kind) for kind in self.kinds]


def find_similar(
    source: Source,
    roots: Sequence[str],
    search: Search,
    index: Index,
    jobs: int | None = None,
    watch: Watcher = lambda outcomes, _: outcomes,
) -> Results:
    """Search `roots`, after bringing the index up to date for them; with none, the whole index."""
    reader = QueryReader(
        search.kinds, search.frame, search.by == "series", search.outline, search.roi
    )
    # A wrong query is refused before any long work, unless that work may find its regions.
    early = None if search.roi else read_queries(source, reader, index, jobs)
    if not roots and index.is_empty():
        roots = [os.path.realpath(os.curdir)]
    kinds = kinds_to_store([kind.name for kind in search.kinds])
    indexer = Indexer(kinds, lazily=True, catalog=gather(roots, index))
    checker = HitChecker(index, kinds, jobs)
    unfollowed = []
    for outcome in watch(index_files(roots, indexer, index, jobs), roots):
        if outcome.status is Status.FAILED:
            checker.failures.append(outcome)
        elif outcome.status is Status.SKIPPED and os.path.isdir(outcome.path):
            unfollowed.append(outcome.path)
    queries, failures = early or read_queries(source, reader, index, jobs)
    results = rank(queries, roots, search, checker)
    return replace(results, failures=(*failures, *results.failures), unfollowed=tuple(unfollowed))


def rank(
    queries: Sequence[Query], roots: Sequence[str], search: Search, checker: HitChecker
) -> Results:
    """Search the index as it stands, until every hit has been checked against its file."""
    index, schemes = checker.index, search.schemes
    everywhere = Scope(
        roots, modalities=[each.upper() for each in search.modalities], regions=search.for_regions
    )
    provenance = Provenance(index)

    def scope() -> Scope:
        return replace(everywhere, without=[failure.path for failure in checker.failures])

    def checked(nearest: Callable[[int], list[list[Match]]]) -> list[list[Match]]:
        depth = search.k
        while not checker.holds(chain.from_iterable(found := nearest(depth))):
            depth *= 2  # where many are stale, looking further ahead saves rounds
        return [matches[: search.k] for matches in found]

    def of_images(chunk: Sequence[Query]) -> Iterator[Hit]:
        probes = [_probes([query], search)[0] for query in chunk]
        found = checked(lambda k: index.nearest(probes, schemes, scope(), k))
        for query, matches in zip(chunk, found, strict=True):
            yield from _hits(query, matches, search, provenance)

    def of_series(members: Sequence[Query]) -> Iterator[Hit]:
        probes = _probes(members, search)
        [matches] = checked(lambda k: [index.nearest_series(probes, schemes, scope(), k)])
        return _hits(members[0], matches, search, provenance)

    hits: list[Hit] = []
    if search.by == "series":
        for members in _by_series(queries):
            hits += of_series(members)
    else:
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            hits += of_images(queries[start : start + _QUERIES_AT_ONCE])
    coverage = whole = index.coverage(schemes, everywhere)
    if checker.failures:
        coverage = replace(whole, searched=index.coverage(schemes, scope()).searched)
    return Results(
        hits=tuple(hits),
        kind="+".join(kind.name for kind in search.kinds),
        queries=len(queries),
        of_regions=search.for_regions,
        roots=tuple(roots),
        coverage=coverage,
        unreachable=whole.searched - coverage.searched,
        gone=checker.gone,
        refreshed=checker.refreshed,
        failures=tuple(checker.failures),
    )


def _by_series(queries: Sequence[Query]) -> Iterable[list[Query]]:
    members = defaultdict(list)
    for query in queries:
        members[query.identity.series or query.path].append(query)
    return members.values()


def _probes(members: Sequence[Query], search: Search) -> list[Probe]:
    identity = members[0].identity
    paths = {p for each in members if each.path for p in (each.path, os.path.realpath(each.path))}
    series = identity.series if search.other_series else ""
    patient = identity.patient if search.other_patients else ""
    return [
        Probe(codes, paths, series, patient) for each in members for codes in each.codes.values()
    ]


def _hits(
    query: Query, matches: Sequence[Match], search: Search, provenance: Provenance
) -> Iterator[Hit]:
    bits = sum(kind.bits for kind in search.kinds)
    for rank, (distance, record, frame, roi) in enumerate(matches, 1):
        region = record.block.regions[roi - 1] if roi and record.block else None
        series = record.identity.series
        yield Hit(
            query=query.path,
            rank=rank,
            path=record.path,
            frame=frame,
            roi=roi,
            kind="+".join(kind.name for kind in search.kinds),
            distance=int(distance) if distance == int(distance) else distance,
            bits=bits,
            similarity=1 - distance / bits,
            query_frame=min(query.codes) if query.frames > 1 and search.by == "image" else None,
            modality=record.identity.modality or None,
            series=series or None,
            same_series=bool(series) and series == query.identity.series,
            region=region and provenance.describe(region, record.path),
        )
