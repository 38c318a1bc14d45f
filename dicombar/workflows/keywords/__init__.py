"""Train a keyword model on a table of captions, and generate keywords with one."""

from dicombar.learn.keywords.settings import KeywordSettings
from dicombar.workflows.keywords.generate import Described, generate_keywords, run_generation
from dicombar.workflows.keywords.train import KeywordTraining, train_keywords

__all__ = [
    "Described",
    "KeywordSettings",
    "KeywordTraining",
    "generate_keywords",
    "run_generation",
    "train_keywords",
]
