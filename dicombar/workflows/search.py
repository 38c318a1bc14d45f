"""What a search asks for."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dicombar.barcodes import Kind
from dicombar.block import Scheme, concept_term, keyword_term
from dicombar.errors import UsageError
from dicombar.files import StrPath
from dicombar.index import Scope
from dicombar.rois.given import Outline
from dicombar.workflows.kinds import check_kinds


@dataclass(frozen=True)
class Search:
    """What to rank by, and what to leave out."""

    kinds: Sequence[Kind]
    k: int = 10
    modalities: Sequence[str] = ()
    other_series: bool = False
    other_patients: bool = False
    by: Literal["image", "series"] = "image"
    frame: int | None = None
    roi: int | None = None
    outline: Outline | StrPath | None = None
    """A box, a mask or a mask's file. With this or `roi`, regions are searched."""
    keywords: Sequence[str] = ()
    concepts: Sequence[str] = ()
    classifier: StrPath | None = None
    """A model's folder: only images that it puts in the query's class are hits."""
    approximate: bool = False

    def __post_init__(self) -> None:
        for name, value in (("k", self.k), ("frame", self.frame), ("roi", self.roi)):
            if not isinstance(value, numbers.Integral | None):
                raise UsageError(f"{name} must be a whole number, not {value!r}")
        if self.k < 1:
            raise UsageError(f"k must be 1 or more, not {self.k}")
        if self.by not in ("image", "series"):
            raise UsageError(f"cannot rank by {self.by!r}", mend="choose image or series")
        if self.roi is not None and self.outline is not None:
            raise UsageError("give one region: by its number, as a box or as a mask")
        if self.classifier and (self.by == "series" or self.for_regions):
            raise UsageError("a classifier knows whole images, not series or regions")
        if any(kind.regions_only for kind in self.kinds) and _is_box(self.outline):
            raise UsageError(
                "that kind compares outlines, which a box has not",
                mend="give a mask or a stored region, or use edge",
            )
        check_kinds(self.kinds, for_regions=self.for_regions)

    @property
    def for_regions(self) -> bool:
        return self.roi is not None or self.outline is not None

    @property
    def schemes(self) -> list[Scheme]:
        return [Scheme.of(kind) for kind in self.kinds]

    def scope(self, roots: Sequence[str]) -> Scope:
        return Scope(
            roots,
            modalities=[each.upper() for each in self.modalities],
            regions=self.for_regions,
            approximate=self.approximate,
            terms=[*map(keyword_term, self.keywords), *map(concept_term, self.concepts)],
        )


def _is_box(outline: Outline | StrPath | None) -> bool:
    return not isinstance(outline, str | os.PathLike | None) and np.ndim(outline) == 1
