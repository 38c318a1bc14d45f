"""Give images their generated keywords and concepts while they are tagged."""

import contextlib
import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dicombar.block import Block, Keywords
from dicombar.errors import UsageError
from dicombar.files import StrPath
from dicombar.pixels import Frames, Grey, digest_of, open_image
from dicombar.workflows.batching import Batched

_MOST = 64  # words or concepts, and letters in each: the block's values are LO


@dataclass(frozen=True)
class Captioner:
    """Names a model and a table of concepts; each process loads them when it first needs to."""

    model: str
    concepts: str | None
    id: str

    def look_ahead(self, paths: Iterable[str]) -> None:
        """Run the model on these files together."""
        generated = _generator(self)
        for path in paths:
            middle = None
            with contextlib.suppress(Exception), open_image(path) as image:  # reported in its turn
                middle = image.frames.grey((image.frames.count + 1) // 2)
            if middle is not None:
                generated.ask(digest_of(middle), middle)
        generated.flush()

    def describe(self, block: Block, frames: Frames) -> Keywords:
        """Of the frame nearest the middle that is not blank."""
        shown = [frame for frame in range(1, block.frames + 1) if not block.is_blank(frame)]
        if not shown:
            return Keywords(self.id, ())
        frame = min(shown, key=lambda frame: abs(frame - (block.frames + 1) // 2))
        generated = _generator(self)
        generated.ask(block.digest(frame), frames.grey(frame))
        return generated.get(block.digest(frame))


def open_captioner(model: StrPath | None, concepts: StrPath | None = None) -> Captioner | None:
    """Check the model and the table now, before any file is touched."""
    if model is None:
        if concepts is not None:
            raise UsageError("concepts are matched to keywords", mend="name a keyword model too")
        return None
    from dicombar.learn import require_extra
    from dicombar.learn.concepts import open_concepts
    from dicombar.learn.keywords import model_id

    require_extra()
    table = None if concepts is None else os.path.abspath(concepts)
    return Captioner(os.path.abspath(model), table, f"{model_id(model)}+{open_concepts(table).id}")


@functools.lru_cache(maxsize=1)
def _generator(captioner: Captioner) -> Batched[Keywords]:
    from dicombar.learn.concepts import open_concepts
    from dicombar.learn.keywords import load_model

    model, concepts = load_model(captioner.model), open_concepts(captioner.concepts)

    def generate(greys: Sequence[Grey]) -> list[Keywords]:
        return [
            Keywords(
                captioner.id, _storable(words), _storable(c.code for c in concepts.match(words))
            )
            for words in model.generate(greys)
        ]

    return Batched(generate)


def _storable(texts: Iterable[str]) -> tuple[str, ...]:
    plain = (text.strip() for text in texts if text.isascii() and text.isprintable())
    return tuple(dict.fromkeys(t for t in plain if 0 < len(t) <= _MOST and "\\" not in t))[:_MOST]
