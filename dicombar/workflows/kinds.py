"""Which kinds of barcode a call means."""

from collections.abc import Iterable

from dicombar.barcodes import KINDS, Kind, get_kind
from dicombar.block import Scheme

TAG_KINDS = ("rbc8", "edge")
FIND_KIND = "edge"

KindNames = str | Iterable[str] | None


def resolve_kinds(names: KindNames, default: Iterable[str] = TAG_KINDS) -> tuple[Kind, ...]:
    """The kinds named, each once. A name such as "edge+rbc8" stands for several."""
    names = [names] if isinstance(names, str) else list(names or default)
    return tuple(dict.fromkeys(get_kind(part.strip()) for n in names for part in n.split("+")))


def computable(schemes: Iterable[Scheme]) -> list[Kind]:
    """The kinds of those schemes that this release can compute."""
    return [KINDS[s.name] for s in schemes if s.name in KINDS and Scheme.of(KINDS[s.name]) == s]
