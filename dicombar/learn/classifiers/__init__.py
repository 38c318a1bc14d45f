"""Classifiers: the keyword paper's forest and SVM, and a linear model on DINOv2 and edges.

>>> classifier = load_classifier("model/")
>>> labels = classifier.predict(greys)

A frame becomes a `Description`, a `Representation` makes a row of features of that, and a `Head`
for each axis of the labels gives its class.
"""

import os
from typing import TYPE_CHECKING

from dicombar.extras import require_extra

if TYPE_CHECKING:
    from dicombar.learn.classifiers.model import Classifier

__all__ = ["load_classifier"]


def load_classifier(folder: str | os.PathLike[str]) -> "Classifier":
    """Read a folder that `dicombar classify train` wrote."""
    require_extra("ml", "a classifier")
    from dicombar.learn.classifiers.folder import load

    return load(folder)
