"""Find the files under the paths that a user names, a folder at a time."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from dicombar.errors import UsageError
from dicombar.files.replace import is_temporary, sweep

StrPath = str | os.PathLike[str]

INDEX_FILE, NODE_FOLDER, THUMBNAIL_SUFFIX = "index.sqlite", ".dicombar", ".dicombar-jpeg"
_OURS = {NODE_FOLDER, *(INDEX_FILE + end for end in ("", "-wal", "-shm", "-journal"))}
"""Never listed. A process that opened and closed its own database would lose SQLite's locks."""


@dataclass(frozen=True)
class Folder:
    """One folder's entries, by name and sorted. `error` says why it could not be listed."""

    path: str
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    linked_folders: list[str] = field(default_factory=list)
    special: set[str] = field(default_factory=set)
    """Those of `files` that are not safe to open: pipes, devices, broken links."""
    leftovers: list[str] = field(default_factory=list)
    error: OSError | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.folders or self.linked_folders or self.leftovers)


def resolve(path: StrPath) -> str:
    """The one name under which a path is indexed. A link to a file keeps its own name."""
    if not os.fspath(path):
        raise UsageError("a path is empty", mend='the current folder is "."')
    if os.path.isdir(path):
        return os.path.realpath(path)
    folder, name = os.path.split(os.fspath(path).rstrip(os.sep))
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def resolve_roots(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """The paths resolved, less any that another of them already covers."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    roots = {root: None for root in map(resolve, paths) if not _is_our_file(root)}
    return [root for root in roots if not any(each in roots for each in ancestors(root))]


def ancestors(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def walk_folders(root: str, *, skip: Collection[str] = ()) -> Iterator[Folder]:
    """`root` and the folders below it. Links to folders are listed, never followed."""
    pending = [root]
    while pending:
        folder = list_folder(pending.pop())
        yield folder
        below = (os.path.join(folder.path, name) for name in reversed(folder.folders))
        pending.extend(path for path in below if path not in skip)


def list_folder(path: str) -> Folder:
    folder = Folder(path)
    try:
        # Listed whole before any work, since renaming files upsets a listing under way.
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name
                if name in _OURS or name.endswith(THUMBNAIL_SUFFIX):
                    continue
                if entry.is_file(follow_symlinks=False):
                    is_leftover = name[0] == "." and is_temporary(name)
                    (folder.leftovers if is_leftover else folder.files).append(name)
                elif entry.is_dir(follow_symlinks=False):
                    folder.folders.append(name)
                elif os.path.isdir(entry):
                    folder.linked_folders.append(name)
                else:
                    folder.files.append(name)
                    if not os.path.isfile(entry):
                        folder.special.add(name)
    except OSError as error:
        return Folder(path, error=error)
    folder.files.sort()
    folder.folders.sort()
    return folder


def sweep_folder(folder: Folder) -> None:
    """Remove what killed runs left here."""
    for name in folder.leftovers:
        sweep(os.path.join(folder.path, name))


def count_files(roots: Iterable[str]) -> int:
    """How many files a run over these roots will meet, for a progress bar."""
    return sum(
        sum(len(each.files) + len(each.linked_folders) for each in walk_folders(root))
        if os.path.isdir(root)
        else 1
        for root in roots
    )


def _is_our_file(path: str) -> bool:
    return os.path.basename(path) in _OURS and not os.path.isdir(path)
