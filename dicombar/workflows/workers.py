"""Worker processes, of which any may crash at the cost of one item.

>>> with Workers(work, crashed) as workers:
...     results = list(workers.map(items))

The standard library's pools either hang or break as a whole when a decoder takes a process down,
and leave workers behind when the parent is killed.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, NamedTuple, Self, TypeVar

from dicombar.errors import DicombarError, UsageError

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 64  # items; each may hold a file open until the batch is synced
_TURN = 0.25  # seconds, after which a worker hands back what it has not begun
PATIENCE = 600  # seconds of processor time for one item or frame
_allowance: ContextVar[float] = ContextVar("allowance", default=float("inf"))
_cores: ContextVar[int] = ContextVar("cores", default=1)
_patience: ContextVar[float] = ContextVar("patience", default=0)


class _NeedsRoom(BaseException):
    """Not an Exception, so that it passes the handlers which turn errors into outcomes."""


def claim_memory(size: int) -> None:
    """Put the current item off until it can run alone, if `size` is over a worker's share."""
    if size > _allowance.get():
        raise _NeedsRoom


def count_threads(size: int) -> int:
    """How many threads the current item may use, if each needs `size` bytes."""
    return max(1, int(min(_cores.get(), _allowance.get() / size)))


def renew_patience(extra: float = 0) -> None:
    """Show that a worker's item is getting somewhere. One that does not is ended as a crash.

    Only processor time counts, so a slow disk or a suspended run is no reason.
    """
    if sys.platform != "win32" and (seconds := _patience.get()):
        signal.setitimer(signal.ITIMER_PROF, seconds + extra)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Worker(NamedTuple):
    process: Any
    pipe: Connection


class Workers(Generic[T, R]):
    """Runs `work` on batches of items. Results come as they are ready, in no set order.

    `work` returns one result for each item that it takes. The items of a batch that kills its
    worker are run again one at a time; `crashed` makes the result for one that kills it again.
    So it does for one that takes `patience` seconds of processor time, as when a decoder hangs.
    `tidy` gets each batch that killed its worker, to clear away what it left.
    A DicombarError from `work` is no one item's fault, and is raised again in the caller.
    A program with threads of its own should not `fork`, and then `work` must be picklable.
    """

    def __init__(
        self,
        work: Callable[[Iterable[T]], list[R]],
        crashed: Callable[[T, str], R],
        jobs: int | None = None,
        *,
        fork: bool = True,
        tidy: Callable[[list[T]], None] = lambda _: None,
        patience: float = PATIENCE,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"jobs must be 1 or more, not {jobs}")
        self._work, self._crashed, self._fork = work, crashed, fork and sys.platform == "linux"
        self._tidy, self._patience = tidy, patience
        self._jobs = jobs or count_cores() + 2  # the spare ones work while others wait for the disk
        self._queue: deque[T] = deque()
        self._suspects: deque[T] = deque()
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, tuple[list[T], bool]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        workers = [*self._idle, *self._busy]
        for worker in self._busy:
            worker.process.terminate()
        for worker in workers:
            worker.pipe.close()
        for worker in workers:
            worker.process.join(5)
            worker.process.kill()
        self._idle, self._busy = [], {}

    def submit(self, item: T) -> list[R]:
        """Queue an item. Waits for results only while the backlog is full."""
        self._queue.append(item)
        results = []
        while len(self._queue) >= _BATCH * self._jobs:
            results += self._step()
        return results

    def drain(self) -> Iterator[R]:
        while self._queue or self._suspects or self._busy:
            yield from self._step()

    def map(self, items: Iterable[T]) -> Iterator[R]:
        for item in items:
            yield from self.submit(item)
        yield from self.drain()

    def _step(self) -> list[R]:
        if multiprocessing.current_process().daemon:  # which may have no children
            return self._work([self._queue.popleft()])
        self._dispatch()
        ready = wait([worker.pipe for worker in self._busy])
        results = [
            result
            for worker in list(self._busy)
            if worker.pipe in ready
            for result in self._collect(worker)
        ]
        self._dispatch()  # so that nobody idles while the caller handles the results
        return results

    def _dispatch(self) -> None:
        if self._suspects and not self._busy:
            self._send([self._suspects.popleft()], alone=True)
        if self._suspects or any(alone for _, alone in self._busy.values()):
            return
        while self._queue and len(self._busy) < self._jobs:
            size = min(_BATCH, -(-len(self._queue) // self._jobs))
            self._send([self._queue.popleft() for _ in range(size)], alone=False)

    def _send(self, batch: list[T], *, alone: bool) -> None:
        worker = self._idle.pop() if self._idle else self._start()
        self._busy[worker] = batch, alone
        cores = min(self._jobs, count_cores()) // (len(self._busy) + len(self._queue))
        share = (float("inf"), 1) if alone else (_memory() / 2 / self._jobs, cores)
        with contextlib.suppress(OSError):  # a dead worker is noticed when it is read
            worker.pipe.send((batch, *share))

    def _collect(self, worker: _Worker) -> list[R]:
        batch, alone = self._busy.pop(worker)
        try:
            results: list[R] | DicombarError | None = worker.pipe.recv()
        except (EOFError, OSError):
            worker.pipe.close()
            worker.process.join()
            self._tidy(batch)
            code = worker.process.exitcode
            if sys.platform != "win32" and code == -signal.SIGPROF and len(batch) == 1:
                return [self._crashed(batch[0], f"stopped after {self._patience:g} s on one frame")]
            if alone:
                return [self._crashed(batch[0], _describe_exit(code))]
            results = None
        else:
            self._idle.append(worker)
        if isinstance(results, DicombarError):
            raise results
        if results is None:
            self._suspects.extend(batch)
            return []
        self._queue.extendleft(reversed(batch[len(results) :]))
        return results

    def _start(self) -> _Worker:
        context: Any = multiprocessing.get_context("fork" if self._fork else "spawn")
        if not self._fork and sys.platform != "win32":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # started later, it would let Ctrl-C through again
        if self._fork and "torch" in sys.modules:
            _dismiss_openmp_threads()
        ours, theirs = context.Pipe()
        others = [worker.pipe for worker in (*self._idle, *self._busy)]
        arguments = self._work, self._patience, theirs, [ours, *others] if self._fork else []
        process = context.Process(target=_serve, args=arguments, daemon=True)
        with _ctrl_c_put_off():
            process.start()
        theirs.close()
        return _Worker(process, ours)


def _serve(
    work: Callable[[Iterable[T]], list[R]],
    patience: float,
    pipe: Connection,
    inherited: list[Connection],
) -> None:
    _patience.set(patience)
    for end in inherited:  # held open here, they would hide the parent's death
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, so nothing is left behind
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # as the command sets it
        from threadpoolctl import threadpool_limits

        threadpool_limits(1, "blas")  # a pool of threads in every worker would only spin
    # Once glibc has freed a large block it stops handing smaller ones back to the system,
    # which spares every frame the cost of faulting in fresh pages.
    bytes(30 * 2**20)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            batch, allowance, cores = pipe.recv()
            _allowance.set(allowance)
            _cores.set(cores)
            results: list[R] | DicombarError | None
            try:
                results = work(_for_one_turn(batch))
            except _NeedsRoom:
                results = None
            except DicombarError as error:
                results = error
            pipe.send(results)


def _dismiss_openmp_threads() -> None:
    """A forked process would wait for ever for those that torch left. Each side starts new ones."""
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):  # OpenMP 5
            pause(1)  # omp_pause_soft, which keeps the settings


@contextlib.contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """A new process inherits this, and so cannot be interrupted while it loads."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _for_one_turn(batch: list[T]) -> Iterator[T]:
    deadline = time.monotonic() + _TURN
    for item in batch:
        renew_patience()
        yield item
        if time.monotonic() > deadline:
            return


def _memory() -> int:
    if sys.platform == "win32":
        return 8 * 2**30  # not known without another library; a modest guess
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _describe_exit(code: int) -> str:
    return (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit status {code}"
