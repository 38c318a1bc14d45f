"""Run tasks on the workers, and keep the index in step with their results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dicombar.files import list_folder, sweep_folder
from dicombar.index import Index, Record, State
from dicombar.workflows.catalog import describe_unseen
from dicombar.workflows.cluster import Cluster
from dicombar.workflows.outcomes import Outcome, Status, outcome_of_crash, outcome_of_error
from dicombar.workflows.survey import Task
from dicombar.workflows.workers import Workers

_SAVE_EVERY = 0.5  # seconds; a killed run looks again at no more than this much work


class Done(NamedTuple):
    outcome: Outcome
    record: Record | None = None
    """To put in the index."""
    forget: bool = False
    """Whether the file leaves the index."""


Work = Callable[[Iterable[Task]], list[Done]]
"""The function that a worker runs on a batch."""

Jobs = int | str | None
"""How many local workers, or the address of a Dask scheduler."""


def run_tasks(
    tasks: Iterable[Task | Outcome],
    work: Work,
    index: Index | None,
    jobs: Jobs,
    *,
    fork: bool = True,
    note_crashes: bool = True,
    observe: Callable[[Record], None] = lambda _: None,
) -> Iterator[Outcome]:
    """Outcomes among the tasks pass straight through. What is done is saved even on Ctrl-C."""
    unsaved: list[Done] = []
    saved_at = time.monotonic()

    def note(results: Iterable[Done]) -> Iterator[Outcome]:
        nonlocal saved_at
        for done in results:
            unsaved.append(done)
            if done.record:
                observe(done.record)
            if time.monotonic() - saved_at > _SAVE_EVERY:
                save()
                saved_at = time.monotonic()
            yield done.outcome

    def save() -> None:
        batch = unsaved.copy()
        unsaved.clear()
        if index:
            save_results(batch, index)

    def on_crash(task: Task, how: str) -> Done:
        done = crashed(task, how)
        return done if note_crashes else Done(done.outcome)

    try:
        with (
            Cluster(work, on_crash, jobs)
            if isinstance(jobs, str)
            else Workers(work, on_crash, jobs, fork=fork, tidy=sweep_beside)
        ) as workers:
            for task in tasks:
                if isinstance(task, Outcome):
                    yield task
                elif results := workers.submit(task):
                    yield from note(results)
            yield from note(workers.drain())
    finally:
        save()


def save_results(results: list[Done], index: Index) -> None:
    records = [done.record for done in results if done.record]
    describe_unseen(records, index)  # first, in case the run is killed between the two
    index.put(records)
    index.remove([done.outcome.path for done in results if done.forget])


def sweep_beside(tasks: list[Task]) -> None:
    for folder in {os.path.dirname(task.path) for task in tasks}:
        sweep_folder(list_folder(folder))


def crashed(task: Task, how: str) -> Done:
    return _without_barcodes(outcome_of_crash(task.path, how), "")


def done_with_error(task: Task, stamp: str, error: Exception) -> Done:
    """The index notes the file too, so that a search can say what it left out."""
    outcome = outcome_of_error(task.path, error)
    if not stamp and isinstance(error, FileNotFoundError):
        return Done(outcome, forget=task.known is not None)
    return _without_barcodes(outcome, stamp)


def _without_barcodes(outcome: Outcome, stamp: str) -> Done:
    state = State.NO_IMAGE if outcome.status is Status.SKIPPED else State.FAILED
    return Done(outcome, Record(outcome.path, stamp, state, outcome.reason or ""))
