"""Index files without touching them, and forget them again."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dicombar.barcodes import Kind
from dicombar.block import Scheme
from dicombar.files import stamp_of
from dicombar.index import Index, Record, State, Summary
from dicombar.pixels import open_image
from dicombar.workflows import deep
from dicombar.workflows.batch import Done, Jobs, done_with_error, run_tasks
from dicombar.workflows.captioner import Captioner
from dicombar.workflows.catalog import NO_SOURCES, Catalog
from dicombar.workflows.examine import examine
from dicombar.workflows.outcomes import Outcome, Status
from dicombar.workflows.survey import Task, survey
from dicombar.workflows.unplaced import RegionAudit

_PICTURE = "a picture, which only `dicombar index` takes"


@dataclass(frozen=True)
class Indexer:
    """With `lazily`, blocks are taken on trust and new pictures are passed over."""

    kinds: Sequence[Kind]
    lazily: bool = False
    catalog: Catalog = NO_SOURCES
    captioner: Captioner | None = None
    _enough: dict[str, bool] = field(default_factory=dict, init=False, compare=False)

    def __call__(self, tasks: Iterable[Task]) -> list[Done]:
        return [self._index(task) for task in self.look_ahead(tasks)]

    def look_ahead(self, tasks: Iterable[Task]) -> Iterable[Task]:
        """Let the networks, if any, work on the whole batch at once."""
        # A lazy run needs the network for few of its files, if any.
        if self.lazily or not (self.captioner or deep.is_among(self.kinds)):
            return tasks
        batch = list(tasks)
        deep.look_ahead((task.path for task in batch), self.kinds)
        if self.captioner:
            self.captioner.look_ahead(task.path for task in batch)
        return batch

    def settle(self, path: str, summary: Summary) -> Outcome | None:
        if not summary.contents:  # it has no barcodes
            needs_none = (State.NO_IMAGE, State.PICTURE) if self.lazily else (State.NO_IMAGE,)
            skipped = Outcome(path, Status.SKIPPED, summary.reason)
            return skipped if summary.state in needs_none else None
        if summary.contents not in self._enough:  # nearly all files list the same
            self._enough[summary.contents] = self._is_enough(summary.contents.split())
        if (summary.checked or self.lazily) and self._enough[summary.contents]:
            return Outcome(path, Status.UNCHANGED)
        return None

    def _is_enough(self, listed: list[str]) -> bool:
        """Whether a summary lists all that we would add."""
        kinds = (kind for kind in self.kinds if "regions" in listed or not kind.regions_only)
        wanted = [str(Scheme.of(kind)) for kind in kinds]
        wanted += [f"keywords:{self.captioner.id}"] if self.captioner else []
        return set(wanted).issubset(listed)

    def _index(self, task: Task) -> Done:
        path, known, stamp = task.path, task.known, ""
        try:
            stamp = stamp_of(os.stat(path))
            with open_image(path) as image:
                if self.lazily and not image.dicom and not (known and known.block):
                    return pass_over_picture(task, stamp)
                record, _ = examine(
                    image,
                    path,
                    stamp,
                    self.kinds,
                    known,
                    self.catalog,
                    self.captioner,
                    trust_header=self.lazily,
                )
        except Exception as error:
            return done_with_error(task, stamp, error)
        return Done(Outcome(path, Status.INDEXED, record.reason or None), record)


def pass_over_picture(task: Task, stamp: str) -> Done:
    outcome = Outcome(task.path, Status.SKIPPED, _PICTURE)
    if task.known and task.known.block:
        return Done(outcome)
    return Done(outcome, Record(task.path, stamp, State.PICTURE, _PICTURE))


def index_files(
    roots: Sequence[str], indexer: Indexer, index: Index, jobs: Jobs = None, *, fork: bool = True
) -> Iterator[Outcome]:
    audit = RegionAudit(indexer.catalog)
    tasks = survey(roots, index, audit.guard(indexer.settle, index))
    yield from audit.annotate(run_tasks(tasks, indexer, index, jobs, fork=fork, observe=audit.note))
    yield from audit.catch_up(roots, index, lambda more: replace(indexer, catalog=more), jobs, fork)


def forget_files(roots: Sequence[str], index: Index) -> Iterator[Outcome]:
    for root in roots:
        if forgotten := index.remove([root]):
            yield from (Outcome(path, Status.FORGOTTEN) for path in forgotten)
        else:
            yield Outcome(root, Status.SKIPPED, "not in the index")
