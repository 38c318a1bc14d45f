"""Which module reads which kind of object. Each is imported when its first file is met."""

import re

from dicombar.files import StrPath
from dicombar.rois.source import RegionSource

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_READERS: dict[str, str] = {}
"""A pattern for the end of the SOP Class UID (PS3.4 B.5), and the module that has its `read`."""

_SOP_CLASS, _META_SOP_CLASS = 0x00080016, 0x00020002
_ANY_CLASS = re.compile(f"{re.escape(_STORAGE)}(?:66|481.3|11.1|88)".encode())


def may_hold_regions(head: bytes) -> bool:
    """Whether a file that starts with these 1024 bytes is worth handing to `open_source`."""
    return _ANY_CLASS.search(head) is not None


def open_source(path: StrPath) -> RegionSource | None:
    """The regions of a SEG, RTSTRUCT, presentation state or SR; None if the file has none."""
    return None


def open_table(path: StrPath) -> RegionSource:
    """The regions of a CSV or JSON table, or of a COCO file."""
    raise NotImplementedError
