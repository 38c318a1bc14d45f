"""Tag and index stored objects, off the senders' threads. The node's only use of the workflows."""

import contextlib
import functools
import gc
import hashlib
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from dicombar.block import content_digest
from dicombar.errors import DicombarError
from dicombar.files import open_dicom
from dicombar.index import Index, open_index
from dicombar.node.ledger import Entry, Ledger, LedgerError
from dicombar.node.meta import read_meta
from dicombar.node.report import Counts, cause_of, log, without_details
from dicombar.node.settings import Settings
from dicombar.workflows.batch import Done, crashed, save_results
from dicombar.workflows.kinds import resolve_kinds
from dicombar.workflows.outcomes import Outcome, Status, outcome_of_crash, outcome_of_error
from dicombar.workflows.survey import Task
from dicombar.workflows.tag import Tagger
from dicombar.workflows.workers import Workers, count_cores

T = TypeVar("T")

_BATCH, _BATCH_BYTES = 24, 16 * 2**20
_GATHER = 0.05  # seconds to wait for a batch, whose files share their syncs and an index commit
_MAX_LAG = 0.3  # seconds that objects may wait before senders are slowed
_PATIENCE = 600  # seconds that a decoder gets for one object, and one more for each megabyte
_NOT_INDEXED = "waits for the index"
_CATCH_UP_EVERY = 3  # seconds
_COUNTED_AS = {Status.TAGGED: "tagged", Status.UNCHANGED: "tagged", Status.SKIPPED: "no_image"}


def make_tagger(settings: Settings) -> Tagger:
    return Tagger(resolve_kinds(settings.kind))


class Tagging:
    """Lanes of one thread and one worker process each, so that a huge object holds up only one."""

    def __init__(
        self,
        tagger: Tagger,
        settings: Settings,
        root: str,
        ledger: Ledger,
        counts: Counts,
        on_examined: Callable[[], None],
    ) -> None:
        self._root, self._ledger, self._counts = root, ledger, counts
        self._on_examined = on_examined
        self._work = _Work(tagger, settings.index)
        self._lanes = settings.jobs or min(8, max(2, count_cores()))
        self._waiting: deque[tuple[Entry, float]] = deque()  # each with when it came
        lock = threading.Lock()
        self._arrived, self._taken = threading.Condition(lock), threading.Condition(lock)
        self._gathering = threading.Lock()
        self._catching_up = threading.Lock()
        self._catch_up_at = 0.0
        self._closing = False

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def start(self, spawn: Callable[[Callable[[], None]], None]) -> None:
        """Returns once the workers have loaded, so that the first image does not wait for that."""
        ready = threading.Semaphore(0)
        for _ in range(self._lanes):
            spawn(functools.partial(self._run_lane, ready))
        for _ in range(self._lanes):
            ready.acquire(timeout=60)

    def submit(self, entry: Entry) -> None:
        with self._arrived:
            self._waiting.append((entry, time.monotonic()))
            if len(self._waiting) in (1, _BATCH):
                self._arrived.notify()

    def keep_pace(self) -> None:
        """Hold a sender briefly while tagging lags, so that what is answered is soon findable."""

        def is_in_step() -> bool:
            return not self._waiting or time.monotonic() - self._waiting[0][1] < _MAX_LAG

        with self._taken:
            self._taken.wait_for(is_in_step, _MAX_LAG)

    def close(self) -> None:
        """The lanes end when nothing waits."""
        with self._arrived:
            self._closing = True
            self._arrived.notify()

    def _run_lane(self, ready: threading.Semaphore) -> None:
        with Workers(self._work, self._work.crashed, 1, fork=False) as workers:
            try:
                list(workers.map([Task(os.devnull)]))
            finally:
                ready.release()
            while self._waiting or not self._closing:
                if batch := self._take():
                    self._announce(self._tag(workers, batch))
                if self._catching_up.acquire(blocking=False):
                    with contextlib.suppress(LedgerError):
                        self._catch_up(workers)
                    self._catching_up.release()

    def _catch_up(self, workers: Workers[Task, Outcome]) -> None:
        """Try again a batch of those that came while the index was out of reach."""
        if self._closing or time.monotonic() < self._catch_up_at:
            return
        entries = self._ledger.untagged_because(_NOT_INDEXED, _BATCH)
        batch = {os.path.join(self._root, each.path): each for each in entries}
        reasons = map(_reason_of, self._tag(workers, batch).values())
        if batch and not any(each and each.startswith(_NOT_INDEXED) for each in reasons):
            log.info("%d indexed late", len(batch))
        else:
            self._catch_up_at = time.monotonic() + _CATCH_UP_EVERY

    def _take(self) -> dict[str, Entry]:
        batch: dict[str, Entry] = {}
        size = 0
        with self._gathering, self._arrived:
            idle = max(0, self._catch_up_at - time.monotonic())
            if not self._arrived.wait_for(lambda: self._waiting or self._closing, idle + _GATHER):
                return batch
            self._arrived.wait_for(lambda: len(self._waiting) >= _BATCH or self._closing, _GATHER)
            while self._waiting and len(batch) < _BATCH:
                path = os.path.join(self._root, self._waiting[0][0].path)
                size += _size_of(path)
                if batch and size > _BATCH_BYTES:
                    break
                batch[path] = self._waiting.popleft()[0]
            self._taken.notify_all()
        return batch

    def _tag(self, workers: Workers[Task, Outcome], batch: dict[str, Entry]) -> dict[int, Outcome]:
        outcomes = {batch[each.path].number: each for each in workers.map(map(Task, batch))}
        while outcomes:
            try:
                self._ledger.set_examined({n: _reason_of(each) for n, each in outcomes.items()})
                break
            except LedgerError as error:  # such as a full disk
                log.error("%s; trying again", cause_of(error))
                time.sleep(5)
        return outcomes

    def _announce(self, outcomes: dict[int, Outcome]) -> None:
        for number, outcome in outcomes.items():
            self._counts.add(_COUNTED_AS.get(outcome.status, "untagged"))
            if reason := _reason_of(outcome):
                log.warning(
                    "object %d: stored, but not tagged or indexed: %s",
                    number,
                    without_details(reason),
                )
        self._on_examined()


def _reason_of(outcome: Outcome) -> str | None:
    """Why an object that should have been tagged and indexed was not."""
    return None if outcome.status in _COUNTED_AS else outcome.reason


@dataclass(frozen=True)
class _Work:
    """The index is written by the worker too, or the senders would wait for the interpreter."""

    tagger: Tagger
    index: str | None

    def __call__(self, tasks: Iterable[Task]) -> list[Outcome]:
        with _guarded():
            results = self.tagger(_timed(task, task.path) for task in tasks)
        return self._save(results, _workers_index)

    def crashed(self, task: Task, how: str) -> Outcome:
        with contextlib.ExitStack() as stack:
            [outcome] = self._save(
                [crashed(task, how)], lambda where: stack.enter_context(open_index(where))
            )
        return outcome

    def _save(self, results: list[Done], opener: Callable[[str | None], Index]) -> list[Outcome]:
        try:
            index = opener(self.index)
            save_results([done for done in results if done.outcome.path != os.devnull], index)
        except DicombarError as error:  # the index is only a cache, so forwarding goes on
            reason = f"{_NOT_INDEXED}: {error}"
            return [Outcome(done.outcome.path, Status.FAILED, reason) for done in results]
        return [done.outcome for done in results]


class Isolated(contextlib.ExitStack):
    """Runs a picklable function of a path, and more, in a process that a decoder may crash."""

    def __init__(self, work: Callable[..., None]) -> None:
        super().__init__()
        workers: Workers[tuple[str, ...], Outcome] = Workers(
            functools.partial(_attempt, work),
            lambda call, how: outcome_of_crash(call[0], how),
            1,
            fork=False,
        )
        self._workers = self.enter_context(workers)

    def run(self, path: str, *more: str) -> None:
        [outcome] = self._workers.map([(path, *more)])
        if outcome.reason:
            raise DicombarError(outcome.reason)


def digest_of_content(path: str) -> bytes:
    """Equal for objects that differ only in their meta header and our block."""
    with contextlib.suppress(DicombarError), open_dicom(path) as dicom:
        return content_digest(dicom)
    with open(path, "rb") as file:  # in a private syntax, or damaged since
        with contextlib.suppress(DicombarError):
            read_meta(file)
        return hashlib.file_digest(file, "sha256").digest()


def _attempt(work: Callable[..., None], calls: Iterable[tuple[str, ...]]) -> list[Outcome]:
    [(path, *more)] = calls
    try:
        with _guarded():
            work(_timed(path, path), *more)
    except Exception as error:
        return [outcome_of_error(path, error)]
    return [Outcome(path, Status.OK)]


@functools.cache
def _workers_index(location: str | None) -> Index:
    index = open_index(location)
    gc.freeze()  # what is loaded by now stays, and need not be walked again
    return index


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    """pydicom's warnings quote the file, and a worker's stderr is the node's log."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        signal.alarm(0)


def _timed(item: T, path: str) -> T:
    """A decoder that hangs is ended as if it had crashed."""
    signal.alarm(_PATIENCE + _size_of(path) // 10**6)
    return item


def _size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
