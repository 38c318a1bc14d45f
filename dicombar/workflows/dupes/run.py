"""From paths to duplicates."""

from collections import defaultdict
from collections.abc import Sequence

from dicombar.files import StrPath, is_under, resolve_roots
from dicombar.index import Index, Scope, open_index
from dicombar.workflows.dupes.results import Duplicates, Group
from dicombar.workflows.find import Watcher
from dicombar.workflows.indexing import Indexer, index_files
from dicombar.workflows.kinds import kinds_to_store
from dicombar.workflows.outcomes import Status
from dicombar.workflows.runs import Paths


def dupes(
    paths: Paths, *, against: Paths = (), index: StrPath | None = None, jobs: int | None = None
) -> Duplicates:
    """Find the images that are under `paths` more than once, or are also under `against`."""
    with open_index(index) as opened:
        return find_duplicates(resolve_roots(paths), resolve_roots(against), opened, jobs=jobs)


def find_duplicates(
    roots: Sequence[str],
    against: Sequence[str],
    index: Index,
    *,
    jobs: int | None = None,
    fork: bool = True,
    watch: Watcher = lambda outcomes, _: outcomes,
) -> Duplicates:
    """Compare all under `roots`; with none, the whole index as it stands."""
    both = resolve_roots([*roots, *against])
    outcomes = watch(index_files(both, Indexer(kinds_to_store(None)), index, jobs), both)
    failures = tuple(each for each in outcomes if each.status is Status.FAILED)
    copies = defaultdict(list)
    for record in index.records(Scope(both)):
        assert record.block is not None
        for frame in range(1, record.block.frames + 1):
            if not record.block.is_blank(frame):
                copies[record.block.digest(frame)].append(
                    (record.path, frame, record.identity.patient)
                )
    groups = []
    for members in sorted(map(sorted, copies.values())):
        paths, frames, patients = zip(*members, strict=True)
        if len(set(paths)) > 1:
            sides = tuple(any(is_under(path, root) for root in against) for path in paths)
            groups.append(Group(paths, frames, "identical", sides, len({*patients} - {""}) > 1))
    images = sum(map(len, copies.values()))
    return Duplicates(tuple(groups), (), (), failures, tuple(roots), tuple(against), images)
