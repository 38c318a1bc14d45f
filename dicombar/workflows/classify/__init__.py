"""Learn the labels of a table, predict them for other images, and compare the ways of doing so.

>>> trained = train_classifier("labels.csv", "model/")
>>> for each in classify("model/", "archive/").predictions:
...     print(each.path, each.label)
"""

from dicombar.workflows.classify.comparing import Accuracy, Comparison, evaluate_classifiers
from dicombar.workflows.classify.predicting import (
    Prediction,
    Predictions,
    classify,
    gather,
    run_classifier,
)
from dicombar.workflows.classify.training import TrainedClassifier, train_classifier

__all__ = [
    "Accuracy",
    "Comparison",
    "Prediction",
    "Predictions",
    "TrainedClassifier",
    "classify",
    "evaluate_classifiers",
    "gather",
    "run_classifier",
    "train_classifier",
]
