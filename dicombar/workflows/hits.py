"""What a search returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from dicombar.index import Coverage
from dicombar.workflows.outcomes import Outcome
from dicombar.workflows.provenance import RegionInfo


@dataclass(frozen=True)
class Hit:
    """An image that looks like the query or, ranking by series, a series' nearest image."""

    query: str | None
    """Its path; None for an array."""
    rank: int
    path: str
    frame: int
    roi: int | None
    kind: str
    distance: float
    """Bits that differ: a whole number, unless it is a series' median."""
    bits: int
    similarity: float
    query_frame: int | None
    """The frame searched with, if the query has several."""
    modality: str | None
    series: str | None
    same_series: bool
    region: RegionInfo | None = None

    @property
    def label(self) -> str | None:
        return self.region.label if self.region else None


@dataclass(frozen=True)
class Results(Sequence[Hit]):
    """A sequence of hits, by query and rank, that also says what was and was not searched."""

    hits: tuple[Hit, ...]
    kind: str
    queries: int
    of_regions: bool
    """Whether regions were searched, and so counted, in place of images."""
    roots: tuple[str, ...]
    """The paths searched; none means the whole index."""
    coverage: Coverage
    unreachable: int
    """Indexed images in folders that cannot be reached."""
    gone: int
    """Deleted files that this search dropped from the index."""
    refreshed: int
    """Files whose barcodes were stale, and were computed again."""
    failures: tuple[Outcome, ...]
    unfollowed: tuple[str, ...] = ()
    """Links to folders."""

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Hit]: ...
    def __getitem__(self, position: int | slice) -> Hit | Sequence[Hit]:
        return self.hits[position]

    def __len__(self) -> int:
        return len(self.hits)
