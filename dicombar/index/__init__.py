"""The searchable cache of barcodes. The files are the truth; this can be deleted and rebuilt.

>>> with open_index() as index:
...     [matches] = index.nearest([Probe((code,))], [scheme], Scope(), k=10)
"""

import os

import platformdirs

from dicombar.files import StrPath
from dicombar.index.embedded import EmbeddedIndex
from dicombar.index.interface import Index
from dicombar.index.model import (
    Coverage,
    Identity,
    Match,
    Probe,
    Record,
    Scope,
    SeriesSummary,
    SourceRecord,
    State,
    Summary,
    key_of,
)

__all__ = [
    "Coverage",
    "Identity",
    "Index",
    "Match",
    "Probe",
    "Record",
    "Scope",
    "SeriesSummary",
    "SourceRecord",
    "State",
    "Summary",
    "key_of",
    "open_index",
]


def open_index(location: StrPath | None = None) -> Index:
    """Open the index named here or by DICOMBAR_INDEX, else the user's own. It is made if new."""
    location = location or os.environ.get("DICOMBAR_INDEX")
    location = location or platformdirs.user_data_dir("dicombar", appauthor=False)
    return EmbeddedIndex(os.path.abspath(os.path.expanduser(location)))
