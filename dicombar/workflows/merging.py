"""Which regions an image has, once the sources of a run have had their say."""

from collections.abc import Sequence
from typing import NamedTuple

from dicombar.block import Block, StoredRegion
from dicombar.index import Identity, Record, State
from dicombar.pixels import Image
from dicombar.rois import NO_ORIGIN, Target, overlay_regions
from dicombar.workflows.catalog import Catalog

USER_SOURCES = ("table", "python")
"""Whose labels are the user's own words, not names from DICOM objects."""

_OVERLAY = f"overlay:{NO_ORIGIN}"


class Merged(NamedTuple):
    regions: tuple[StoredRegion, ...]
    placed: dict[str, tuple[str, Sequence[int]]]
    problems: list[str]


def earlier_regions(embedded: Block | None, known: Record | None, stamp: str) -> Merged:
    """The file's regions, and those that only the index has."""
    regions = embedded.regions if embedded else ()
    placed = {}
    if known and known.block and known.stamp == stamp:
        regions, placed = known.block.regions, dict(known.placed)
    elif known and known.block and known.state is State.INDEXED:
        owners = {region.owner for region in regions}
        regions += tuple(region for region in known.block.regions if region.owner not in owners)
    unplaced: dict[str, tuple[str, Sequence[int]]] = {region.owner: ("", []) for region in regions}
    return Merged(tuple(sorted(regions)), unplaced | placed, [])


def merge_regions(
    earlier: Merged, catalog: Catalog, image: Image, path: str, identity: Identity
) -> Merged:
    """Each source replaces its own regions and no others."""
    target = Target(path, image.dicom, image.frames.shape, image.frames.count)
    problems: list[str] = []
    overlays = [StoredRegion.of(each, target.shape) for each in overlay_regions(target, problems)]
    relevant = catalog.relevant(path, identity)
    if not (overlays or relevant or earlier.placed):
        return earlier._replace(problems=problems)
    placed = catalog.place(relevant.values(), target)
    fresh = placed.regions + overlays
    if not catalog.names:
        fresh = _keep_names(fresh, earlier.regions)

    def is_replaced(owner: str) -> bool:
        # A call from Python speaks only of the images that it names.
        spoke = owner in (relevant if owner.startswith("python:") else catalog.owners)
        return owner == _OVERLAY or (spoke and owner not in placed.broken)

    # A de-identifier gives a source a new UID, and so a new origin, but the same outlines.
    outlines = {_outline(region) for region in fresh if region.source not in USER_SOURCES}
    kept = [
        region
        for region in earlier.regions
        if not is_replaced(region.owner)
        and _outline(region) not in outlines
        and region.shape == target.shape  # or the block was copied into a derived image
        and region.frame <= target.frames
    ]
    versions = {owner: each for owner, each in earlier.placed.items() if not is_replaced(owner)}
    return Merged(
        tuple(sorted(kept + fresh)), versions | placed.versions, problems + placed.problems
    )


def without_new_names(block: Block, embedded: Block | None) -> Block:
    """A name that was asked for in the index alone does not reach the file."""
    regions = _keep_names(block.regions, embedded.regions if embedded else ())
    return block._replace(regions=tuple(regions))


def _keep_names(
    regions: Sequence[StoredRegion], earlier: Sequence[StoredRegion]
) -> list[StoredRegion]:
    """A name from a DICOM object stays only if it was stored before, and is still the same."""
    had = {(r.owner, r.number, r.label) for r in earlier}
    return [
        r
        if r.source in USER_SOURCES or (r.owner, r.number, r.label) in had
        else r._replace(label="")
        for r in regions
    ]


def _outline(region: StoredRegion) -> tuple[object, ...]:
    return region.frame, region.source, region.number, region.box, region.runs
