"""A trained classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from dicombar.learn.classifiers.arrays import Floats
from dicombar.learn.classifiers.features import LEARNED, Describer, Representation
from dicombar.learn.classifiers.heads import HEADS, Head
from dicombar.pixels import Grey

if TYPE_CHECKING:
    from dicombar.learn.keywords.model import KeywordModel


@dataclass(frozen=True)
class Axis:
    """One question about an image: its label, or one of the four parts of its IRMA code."""

    classes: Sequence[str]
    head: Head | None
    """None if there is only one class, as on IRMA's technical axis in a small table."""

    @classmethod
    def fit(cls, method: str, features: Floats, labels: Sequence[str]) -> Self:
        classes, numbers = np.unique(labels, return_inverse=True)
        head = HEADS[method].fit(features, numbers) if len(classes) > 1 else None
        return cls(classes.tolist(), head)

    def predict(self, features: Floats) -> list[str]:
        numbers = self.head.predict(features).tolist() if self.head else [0] * len(features)
        return [self.classes[number] for number in numbers]


@dataclass(frozen=True)
class Classifier:
    method: str
    representation: Representation
    axes: Sequence[Axis]
    keywords: "KeywordModel | None" = None
    id: str = ""
    """A digest of its files, once it has any."""

    def predict(self, greys: Sequence[Grey]) -> list[str]:
        """A label for each frame. The axes of an IRMA code are joined again."""
        if not greys:
            return []
        learned = self.representation.name == LEARNED
        described = Describer(learned, not learned, self.keywords).describe(greys)
        features = self.representation.transform(described)
        return join_axes([axis.predict(features) for axis in self.axes])


def join_axes(answers: Sequence[Sequence[str]]) -> list[str]:
    return ["-".join(parts) for parts in zip(*answers, strict=True)]
