"""dicombar's errors. Each names the file, the cause and, if there is one, the mend."""

import os


class DicombarError(Exception):
    """Base of every error that is the input's or the caller's fault, not a bug."""

    def __init__(
        self, cause: str, path: str | os.PathLike[str] | None = None, mend: str | None = None
    ) -> None:
        self.cause = cause
        self.path = None if path is None else os.fspath(path)
        self.mend = mend
        super().__init__(cause, self.path, mend)

    @property
    def reason(self) -> str:
        """The cause and the mend, for a report that names the file elsewhere."""
        return f"{self.cause}; {self.mend}" if self.mend else self.cause

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


class UsageError(DicombarError):
    """The call itself is wrong: an unknown kind, a frame that does not exist, a missing extra."""


class NoImageError(DicombarError):
    """The file is sound but holds no still image: a report, a video, a text file."""


class NotDicomError(NoImageError):
    """The file's content is not DICOM."""


class DamagedFileError(DicombarError):
    """The file is cut short, contradicts itself, or cannot be decoded."""


class LimitError(DicombarError):
    """The file is past one of the stated limits."""


class BlockError(DicombarError):
    """The private block cannot be read."""


class NewerBlockError(BlockError):
    """The private block is of a later format, which this release must not overwrite."""


class ProtectedFileError(DicombarError):
    """Rewriting the file would harm it, or is not allowed."""


class FileChangedError(DicombarError):
    """Another program changed the file between our reading and our writing."""

    REASON = "changed by another program meanwhile"


class IndexAccessError(DicombarError):
    """The index cannot be opened, read or written."""
