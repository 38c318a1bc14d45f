"""Which kinds of barcode a call means."""

from collections.abc import Iterable

from dicombar.barcodes import KINDS, Kind, get_kind
from dicombar.block import Scheme
from dicombar.errors import UsageError

TAG_KINDS = ("rbc8", "edge")
FIND_KIND = "edge"

KindNames = str | Iterable[str] | None


def resolve_kinds(names: KindNames, default: Iterable[str] = TAG_KINDS) -> tuple[Kind, ...]:
    """The kinds named, each once. A name such as "edge+rbc8" stands for several."""
    names = [names] if isinstance(names, str) else list(names or default)
    return tuple(dict.fromkeys(get_kind(part.strip()) for n in names for part in n.split("+")))


def kinds_to_store(names: KindNames) -> tuple[Kind, ...]:
    """Every block has a barcode of each frame, even if only a kind for regions is named."""
    kinds = resolve_kinds(names)
    if all(kind.regions_only for kind in kinds):
        return resolve_kinds([*TAG_KINDS, *(kind.name for kind in kinds)])
    return kinds


def check_kinds(kinds: Iterable[Kind], *, for_regions: bool) -> None:
    for kind in kinds:
        if kind.regions_only and not for_regions:
            raise UsageError(f"{kind.name} describes regions only", mend="give a region too")


def computable(schemes: Iterable[Scheme]) -> list[Kind]:
    """The kinds of those schemes that this release can compute."""
    return [KINDS[s.name] for s in schemes if s.name in KINDS and Scheme.of(KINDS[s.name]) == s]
