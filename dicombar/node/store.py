"""The folder of received objects: STORE/study/series/instance.dcm."""

import contextlib
import fcntl
import itertools
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Self

from pydicom import uid

from dicombar.errors import DicombarError
from dicombar.files import (
    create_temporary,
    list_folder,
    make_folders,
    open_dicom,
    start_writeback,
    sweep_folder,
    sync_file,
    sync_folder,
)
from dicombar.files.discover import NODE_FOLDER
from dicombar.node.isolated import digest_of_content
from dicombar.node.ledger import Entry, Ledger, LedgerError, Stage
from dicombar.node.messages import Refusal, Status
from dicombar.node.meta import Meta
from dicombar.node.names import safe_name
from dicombar.node.report import Counts, cause_of, log
from dicombar.node.settings import Settings

_CLASS, _INSTANCE, _STUDY, _SERIES = 0x00080016, 0x00080018, 0x0020000D, 0x0020000E
_STRETCH = 2**20


class Store:
    """One node at a time may open it. Any thread may call it."""

    def __init__(self, settings: Settings, counts: Counts) -> None:
        self.root = os.path.realpath(settings.store)
        self._counts = counts
        self._destinations = [each.name for each in settings.forward]
        self._own = os.path.join(self.root, NODE_FOLDER)
        self._tree_lock = threading.Lock()  # no folder is used before it is durable, or once gone
        self._instance_locks = [threading.Lock() for _ in range(256)]
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if not os.listdir(self.root):  # made for us
                os.chmod(self.root, 0o700)
        make_folders(self._own, 0o700)
        default_floor = min(10**9, shutil.disk_usage(self.root).total // 20)
        self._floor = default_floor if settings.min_free is None else settings.min_free
        with contextlib.ExitStack() as stack:
            claim = os.open(os.path.join(self._own, "lock"), os.O_CREAT | os.O_RDWR, 0o600)
            stack.callback(os.close, claim)
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DicombarError("another node is using this store", self.root) from None
            self.ledger = stack.enter_context(Ledger(self.root, create=True))
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def locate(self, path: str) -> str:
        return os.path.join(self.root, path)

    def free_space(self) -> int:
        return shutil.disk_usage(self.root).free

    def is_full(self) -> bool:
        return self.free_space() < self._floor

    def recover(self) -> list[Entry]:
        """Sweep up after a killed node. Returns the objects that it had not tagged."""
        waiting = []
        entries = self.ledger.unfinished(Stage.RECEIVED)
        for folder in {self._own, *(os.path.dirname(self.locate(each.path)) for each in entries)}:
            sweep_folder(list_folder(folder))
        for entry in entries:
            if _exists(self.locate(entry.path)):
                # A block that was filled in but not synced would pass for finished work.
                with contextlib.suppress(OSError), open(self.locate(entry.path), "rb") as file:
                    sync_file(file.fileno())
                waiting.append(entry)
            else:  # killed before the rename, and so before the answer
                self.ledger.forget(entry.number)
        self.ledger.end_waits()
        return waiting

    def receive(self, meta: Meta, pieces: Iterable[bytes]) -> Entry | None:
        """Make these pieces a durable file, or raise Refusal. None if it was here already."""
        try:
            with self.spool() as (file, spooled):
                self._write(file, pieces)
                stem = _stem_for(spooled, meta)
                with self._lock_of(meta.instance):
                    return self._admit(file, spooled, meta.instance, stem)
        except (OSError, LedgerError) as error:
            raise Refusal(Status.OUT_OF_RESOURCES, f"cannot store: {cause_of(error)}") from error

    @contextlib.contextmanager
    def spool(self) -> Iterator[tuple[BinaryIO, str]]:
        made: list[str] = []
        try:
            file, path = create_temporary(self._own, made)
            with file:
                yield file, path
        finally:
            for path in made:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)

    def delete(self, entry: Entry) -> bool:
        """Remove an object that all destinations have, unless its UID has conflicted by now."""
        path = self.locate(entry.path)
        with self._lock_of(entry.instance):
            now = {each.number: each for each in self.ledger.with_instance(entry.instance)}
            if entry.number not in now or now[entry.number].stage != Stage.TO_DELETE:
                return False
            if now[entry.number].conflicted:
                self.ledger.set_stage(entry.number, Stage.EXAMINED)
                return False
            digest = now[entry.number].digest
            with contextlib.suppress(FileNotFoundError):
                digest = digest_of_content(path)
                self.ledger.set_stage(entry.number, Stage.TO_DELETE, digest)
                self.ledger.sync()
                os.unlink(path)
            self.ledger.set_stage(entry.number, Stage.DELETED, digest)
        with self._tree_lock, contextlib.suppress(OSError):  # they are not empty
            os.rmdir(series := os.path.dirname(path))
            os.rmdir(os.path.dirname(series))
        self._counts.add("deleted")
        return True

    def _admit(self, file: BinaryIO, spooled: str, instance: str, stem: str) -> Entry | None:
        earlier = self.ledger.with_instance(instance)
        present = {
            each.path: each
            for each in earlier
            if each.stage != Stage.DELETED and _exists(self.locate(each.path))
        }
        gone = [each for each in earlier if present.get(each.path) != each]
        taken, free = self._names(stem)
        others = list(dict.fromkeys([*present, *taken]))
        digest = digest_of_content(spooled) if others or gone else None
        twin = next((n for n in others if digest_of_content(self.locate(n)) == digest), None)
        if twin in present:
            sync_folder(os.path.dirname(self.locate(twin)))  # a node that was killed may not have
            self.ledger.resend(present[twin].number)
            self._counts.add("duplicates")
            return None
        unlike = [each for each in gone if each.conflicted or each.digest not in (None, digest)]
        conflicted = bool(unlike or set(others) - {twin})
        # Listed before it is named, so that no file can be in the store and owed nothing. A twin
        # that the ledger does not know, as after a power cut, is taken in where it lies.
        entry = self.ledger.add(instance, twin or free, self._destinations, conflicted=conflicted)
        try:
            self.ledger.sync()  # the disk is busy with the file's last bytes anyway
            if twin is None:
                sync_file(file.fileno())
                with self._tree_lock:
                    make_folders(os.path.dirname(self.locate(free)), 0o700)
                    os.rename(spooled, self.locate(free))
            sync_folder(os.path.dirname(self.locate(entry.path)))
        except OSError:
            self.ledger.forget(entry.number)
            raise
        for each in gone:
            if each not in unlike or each.stage != Stage.DELETED:
                self.ledger.forget(each.number)
        if conflicted:
            self._counts.add("conflicts")
            log.warning(
                "object %d: conflict: an earlier object has the same SOP Instance UID and other "
                "content; this one is kept too (--problems lists the files)",
                entry.number,
            )
        self._counts.add("stored")
        return entry

    def _names(self, stem: str) -> tuple[list[str], str]:
        """The names in use for this instance, and the next. No safe UID has a hyphen."""
        taken, name = [], f"{stem}.dcm"
        for number in itertools.count(2):
            if not _exists(self.locate(name)):
                break
            taken.append(name)
            name = f"{stem}-{number}.dcm"
        return taken, name

    def _lock_of(self, instance: str) -> threading.Lock:
        return self._instance_locks[hash(instance) % len(self._instance_locks)]

    def _write(self, file: BinaryIO, pieces: Iterable[bytes]) -> None:
        self._check_room(0)
        written = started = 0
        for piece in pieces:
            written += file.write(piece)
            if written - started >= _STRETCH:
                self._check_room(written)  # for the tagged copy
                start_writeback(file.fileno(), started, written - started)
                started = written
        file.flush()
        start_writeback(file.fileno(), started)

    def _check_room(self, size: int) -> None:
        if self.free_space() - size < self._floor:
            raise Refusal(Status.OUT_OF_RESOURCES, "free space is below the floor")


def _stem_for(spooled: str, meta: Meta) -> str:
    """Where the object belongs, if its data set is whole and is what the command said."""
    try:
        with open_dicom(spooled) as dicom:
            dicom.walk_to_end()
            sop_class, instance, study, series = map(
                dicom.text, (_CLASS, _INSTANCE, _STUDY, _SERIES)
            )
    except DicombarError as error:
        sop_class, instance, study, series, why = "", "", "", "", cause_of(error)
    else:
        why = "it names no SOP class or instance"
    if not (sop_class and instance):
        if uid.UID(meta.syntax).keyword:
            raise Refusal(Status.CANNOT_UNDERSTAND, f"unreadable data set: {why}")
        # Nobody promised that we could read a private syntax.
    elif sop_class != meta.sop_class:
        raise Refusal(Status.DOES_NOT_MATCH_CLASS, "the data set is of another SOP class")
    elif instance != meta.instance:
        raise Refusal(Status.DOES_NOT_MATCH_CLASS, "the data set is of another SOP instance")
    return "/".join(map(safe_name, (study, series, meta.instance)))


def _exists(path: str) -> bool:
    """Unlike os.path.exists, this does not take a failing disk for an absent file."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    return True
