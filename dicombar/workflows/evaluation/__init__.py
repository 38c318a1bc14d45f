"""How often a search finds an image with the query's label: section 5 of the Radon barcode paper.

>>> for score in evaluate("labels.csv", kinds=["edge", "rbc8"]):
...     print(score.kind, score.top1, score.commonest_top1)
"""

from dicombar.workflows.evaluation.results import Evaluation, Score
from dicombar.workflows.evaluation.run import evaluate, run_evaluation

__all__ = ["Evaluation", "Score", "evaluate", "run_evaluation"]
