"""Turn what the user searches with into barcodes. They always come from the pixels."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dicombar.barcodes import Kind
from dicombar.block import Scheme
from dicombar.errors import DicombarError
from dicombar.files import resolve
from dicombar.index import Identity
from dicombar.pixels import Source
from dicombar.workflows.examine import identify, measure
from dicombar.workflows.outcomes import Outcome, Status, outcome_of_crash, outcome_of_error
from dicombar.workflows.show import opened, path_of, select_frames
from dicombar.workflows.survey import Task, list_files
from dicombar.workflows.workers import Workers


class Query(NamedTuple):
    path: str | None
    identity: Identity
    frames: int
    codes: dict[int, tuple[bytes, ...]]
    """For each frame searched with, a barcode of each kind."""


class _Failure(NamedTuple):
    outcome: Outcome
    error: DicombarError


@dataclass(frozen=True)
class QueryReader:
    """Reads `frame`; without one, the first frame with content, or with `every_frame` all."""

    kinds: Sequence[Kind]
    frame: int | None = None
    every_frame: bool = False

    def __call__(self, paths: Iterable[str]) -> list[Query | _Failure]:
        results: list[Query | _Failure] = []
        for path in paths:
            try:
                results.append(self.read(path))
            except Exception as error:
                results.append(_failure(outcome_of_error(path, error), error))
        return results

    def read(self, source: Source) -> Query:
        codes = {}
        with opened(source) as image:
            frames = image.frames
            for number in select_frames(frames.count, self.frame):
                block = measure(frames, self.kinds, [number])
                if not block.is_blank(1):
                    codes[number] = tuple(block.code(Scheme.of(kind), 1) for kind in self.kinds)
                    if not self.every_frame:
                        break
            if not codes:
                raise DicombarError("blank: there is nothing to match")
            path = path_of(source)
            return Query(path and resolve(path), identify(image.dicom), frames.count, codes)


def read_queries(
    source: Source, reader: QueryReader, jobs: int | None
) -> tuple[list[Query], list[Outcome]]:
    """The queries, by path, and the files of a folder that failed. One query's error is raised."""
    if not isinstance(source, str | os.PathLike):
        return [reader.read(source)], []
    root = resolve(source)
    found = list(list_files([root]))
    with Workers(reader, _crashed, jobs) as workers:
        results = list(workers.map(each.path for each in found if isinstance(each, Task)))
    queries = sorted(each for each in results if isinstance(each, Query))
    failures = [each for each in results if isinstance(each, _Failure)]
    if failures and not os.path.isdir(root):
        raise failures[0].error
    outcomes = [each for each in found if isinstance(each, Outcome)] + [f.outcome for f in failures]
    failed = [outcome for outcome in outcomes if outcome.status is Status.FAILED]
    if not queries and not failed:
        raise DicombarError("holds no image to search with", root)
    return queries, failed


def _crashed(path: str, how: str) -> Query | _Failure:
    return _failure(outcome_of_crash(path, how), None)


def _failure(outcome: Outcome, error: Exception | None) -> _Failure:
    if not isinstance(error, DicombarError):
        error = DicombarError(outcome.reason or "", outcome.path)
    return _Failure(outcome, error)
