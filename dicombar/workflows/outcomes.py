"""What became of each file in a run."""

import enum
from dataclasses import dataclass

from dicombar.errors import DicombarError, NoImageError


class Status(enum.StrEnum):
    TAGGED = "tagged"
    UNTAGGED = "untagged"
    INDEXED = "indexed"
    UNCHANGED = "unchanged"
    FORGOTTEN = "forgotten"
    OK = "ok"
    STALE = "stale"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True, init=False)
class Outcome:
    """`reason` is None where the status says it all. Any details follow its first colon."""

    path: str
    status: Status
    reason: str | None = None

    def __init__(self, path: str, status: Status, reason: str | None = None) -> None:
        # The generated one was a sixth of the time of a run with nothing to do.
        fields = self.__dict__
        fields["path"], fields["status"], fields["reason"] = path, status, reason


def outcome_of_error(path: str, error: Exception) -> Outcome:
    """Whatever went wrong costs this file alone."""
    if isinstance(error, NoImageError):
        return Outcome(path, Status.SKIPPED, error.reason)
    if isinstance(error, DicombarError):
        return Outcome(path, Status.FAILED, error.reason)
    if isinstance(error, OSError) and error.strerror:
        return Outcome(path, Status.FAILED, error.strerror)
    if isinstance(error, MemoryError):
        return Outcome(path, Status.FAILED, "too large for this machine's memory")
    return Outcome(path, Status.FAILED, f"unexpected error: {error!r:.200}")


def outcome_of_crash(path: str, how: str) -> Outcome:
    return Outcome(path, Status.FAILED, f"crashed the process that read it: {how}")
