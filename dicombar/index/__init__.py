"""The searchable cache of barcodes. The files are the truth; this can be deleted and rebuilt.

>>> with open_index() as index:
...     [matches] = index.nearest([Probe((code,))], [scheme], Scope(), k=10)
"""

import os
import re
from importlib.util import find_spec

import platformdirs

from dicombar.errors import UsageError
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

# Wide enough to catch a mistyped URL, whose password must not become the name of a folder.
_MEANS_A_SERVER = re.compile(r"://|postgres(ql)?(\+\w+)?:|^postgres(ql)?//|password\s*=", re.I)


def open_index(location: StrPath | None = None) -> Index:
    """Open the index named here or by DICOMBAR_INDEX, else the user's own. It is made if new.

    A `postgresql://` URL names a shared index, whose server is first asked at the first call.
    """
    location = location or os.environ.get("DICOMBAR_INDEX")
    location = location or platformdirs.user_data_dir("dicombar", appauthor=False)
    if not _MEANS_A_SERVER.search(location := os.fspath(location)):
        return EmbeddedIndex(os.path.abspath(os.path.expanduser(location)))
    if not find_spec("psycopg"):
        raise UsageError(
            "an index on a server needs the extra postgres (psycopg not found)",
            mend='in dicombar\'s source folder, run pip install ".[postgres]"',
        )
    from dicombar.index.postgres import PostgresIndex

    return PostgresIndex(location)
