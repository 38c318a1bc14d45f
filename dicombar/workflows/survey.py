"""Walk the user's paths beside the index: what needs work, what is settled, what has gone."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from dicombar.files import Folder, ancestors, is_under, stamp_of, walk_folders
from dicombar.index import Index, Record, Summary
from dicombar.workflows.outcomes import Outcome, Status, outcome_of_error

Settle = Callable[[str, Summary], Outcome | None]
"""Gives the outcome of a file that has not changed since it was indexed, if it needs no work."""


class Task(NamedTuple):
    """A file to work on, with what the index knew of it."""

    path: str
    known: Record | None = None


def list_files(
    roots: Sequence[str],
    skip: Collection[str] = (),
    visit: Callable[[Folder], None] = lambda _: None,
) -> Iterator[Task | Outcome]:
    """A task for every file, with no regard to any index."""
    for root in roots:
        if not os.path.isdir(root):
            yield Task(root)
            continue
        for folder in walk_folders(root, skip=skip):
            visit(folder)
            yield from _unvisited(folder)
            yield from (Task(os.path.join(folder.path, name)) for name in folder.files)


def survey(
    roots: Sequence[str],
    index: Index,
    settle: Settle,
    visit: Callable[[Folder], None] = lambda _: None,
) -> Iterator[Task | Outcome]:
    """A task or an outcome for every file. Files that have gone leave the index."""
    mounts = index.mount_points()
    listings: dict[str, dict[str, Summary]] = {}
    for above in {folder for root in roots for folder in ancestors(root)} - mounts:
        if _is_mount_point(above):
            index.add_mount_point(above)
    for root in roots:
        if os.path.isdir(root):
            yield from _survey_tree(root, index, settle, visit, mounts)
        elif index.folders(root):
            yield unreachable(root)
        else:
            folder, name = os.path.split(root)
            if folder not in listings:
                listings = {folder: index.listing(folder)}
            yield _triage(root, listings[folder].get(name), index, settle)


def unreachable(folder: str) -> Outcome:
    mend = "mount it or, if it is gone for good, run `dicombar index --forget` on it"
    return Outcome(
        folder, Status.FAILED, f"cannot be reached: its images stay in the index; {mend}"
    )


def _survey_tree(
    root: str, index: Index, settle: Settle, visit: Callable[[Folder], None], mounts: set[str]
) -> Iterator[Task | Outcome]:
    unseen, spared = index.folders(root), []
    for folder in walk_folders(root):
        # An unmounted share looks like an empty folder.
        if folder.is_empty and not folder.error and folder.path == root and unseen:
            yield unreachable(root)
            return
        if _is_mount_point(folder.path):
            if folder.path not in mounts:
                index.add_mount_point(folder.path)
        elif folder.path in mounts and folder.is_empty:
            continue  # reported below, if anything is known there
        yield from _unvisited(folder)
        if folder.error:
            spared.append(folder.path)
            continue
        visit(folder)
        listing = index.listing(folder.path) if folder.path in unseen else {}
        unseen.discard(folder.path)
        prefix = os.path.join(folder.path, "")
        for name in folder.files:
            yield _triage(prefix + name, listing.pop(name, None), index, settle)
        if listing:
            index.remove(_gone(prefix + name for name in listing))
    unseen = {path for path in unseen if not any(is_under(path, each) for each in spared)}
    yield from _prune(unseen, index, mounts)


def _prune(folders: set[str], index: Index, mounts: set[str]) -> Iterator[Outcome]:
    """Forget folders that the walk did not meet, unless they lay on a share that is now away."""
    away = {m for m in mounts if not _is_mount_point(m) and not _holds_anything(m)}
    lost = {path: away.intersection([path, *ancestors(path)]) for path in folders}
    yield from map(unreachable, sorted(set().union(*lost.values())))
    index.remove([path for path, mount in lost.items() if not mount and not _is_real_folder(path)])


def _triage(path: str, summary: Summary | None, index: Index, settle: Settle) -> Task | Outcome:
    if summary is None:
        return Task(path)
    try:
        if summary.stamp == stamp_of(os.stat(path)) and (outcome := settle(path, summary)):
            return outcome
    except OSError:
        pass  # the worker meets the same error, and reports it
    return Task(path, index.get(path))


def _unvisited(folder: Folder) -> Iterator[Outcome]:
    if folder.error:
        yield outcome_of_error(folder.path, folder.error)
    for name in folder.linked_folders:
        reason = "a link to a folder, not followed unless it is named"
        yield Outcome(os.path.join(folder.path, name), Status.SKIPPED, reason)


def _gone(paths: Iterable[str]) -> list[str]:
    """Looked for once more, since another writer may have added them after the listing."""
    return [path for path in paths if not os.path.lexists(path)]


def _is_mount_point(folder: str) -> bool:
    """Of a resolved path: `os.path.ismount` would resolve it again, with a call for each level."""
    parent = os.path.dirname(folder)
    try:
        return folder == parent or os.lstat(folder).st_dev != os.lstat(parent).st_dev
    except OSError:
        return False


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path


def _holds_anything(folder: str) -> bool:
    return not next(walk_folders(folder)).is_empty
