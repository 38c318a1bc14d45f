"""Read one frame of each of many files in worker processes, so that a bad one fails alone."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from dicombar.workflows.outcomes import Outcome, outcome_of_crash, outcome_of_error
from dicombar.workflows.workers import Workers

R = TypeVar("R")


class Wanted(NamedTuple):
    path: str
    frame: int | None
    """None leaves the choice to the reader."""


def frame_readers(
    read: Callable[[str, int | None], R], jobs: int | None
) -> Workers[Wanted, tuple[Wanted, R | Outcome]]:
    """Each result is what `read` gave for the frame, or why it gave nothing."""

    def crashed(wanted: Wanted, how: str) -> tuple[Wanted, R | Outcome]:
        return wanted, outcome_of_crash(wanted.path, how)

    return Workers(functools.partial(_read_each, read), crashed, jobs)


def _read_each(
    read: Callable[[str, int | None], R], frames: Iterable[Wanted]
) -> list[tuple[Wanted, R | Outcome]]:
    results: list[tuple[Wanted, R | Outcome]] = []
    for wanted in frames:
        try:
            results.append((wanted, read(*wanted)))
        except Exception as error:
            results.append((wanted, outcome_of_error(wanted.path, error)))
    return results
