"""Find the concepts that keywords name, by approximate matching in QuickUMLS's manner.

>>> open_concepts("MRCONSO.RRF").match(["left", "kidney", "cysts"])
[Concept(code='C0227614', name='Left kidney'), Concept(code='C0010709', name='Cyst')]
"""

from dicombar.learn.concepts.matching import Concepts, open_concepts
from dicombar.learn.concepts.sources import Concept

__all__ = ["Concept", "Concepts", "open_concepts"]
