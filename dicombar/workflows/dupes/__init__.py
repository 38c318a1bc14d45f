"""Find images that are here twice, and what a test set shares with a training set.

>>> for group in dupes("test/", against="train/").groups:
...     print(group.match, group.paths)
"""

from dicombar.workflows.dupes.results import CopiedSeries, Duplicates, Group, Leak
from dicombar.workflows.dupes.run import dupes, find_duplicates

__all__ = ["CopiedSeries", "Duplicates", "Group", "Leak", "dupes", "find_duplicates"]
