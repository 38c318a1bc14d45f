"""As many distinct `edge` barcodes as wanted, from crops, turns and zooms of real pictures.

How well a graph finds neighbours depends on how the barcodes cluster, so random bits will not do.
"""

import functools
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dicombar.barcodes import encode, get_kind

from .harness import SHARED, Bench, NotDone, progress

EDGE = get_kind("edge")
CHUNK = 10_000

_SIDE = 64
_HELD_OUT = 20  # one picture in so many is never indexed

Codes = NDArray[np.uint8]


def describe() -> str:
    indexed, _ = _sources()
    return (
        f"The `edge` barcodes are of {len(indexed):,} pictures, each cropped to between 40% and "
        "100% of its width and height, moved, turned by up to 30° and mirrored at random."
    )


def chunk(bench: Bench, number: int) -> Codes:
    """`CHUNK` barcodes to index, a row each. They are kept with the corpora."""
    indexed, _ = _sources()
    path = bench.corpora / f"edge-{EDGE.version}-of-{len(indexed)}" / f"{number:04}.npy"
    if not path.exists():
        progress(f"Computing barcodes {number * CHUNK:,} to {(number + 1) * CHUNK:,}")
        np.save(partial := bench.work / path.name, _vary(indexed, CHUNK, [0, number]))
        path.parent.mkdir(exist_ok=True)
        partial.rename(path)
    return np.load(path)


def queries(count: int) -> dict[str, Codes]:
    indexed, held_out = _sources()
    return {
        "new views of indexed pictures": _vary(indexed, count, [1]),
        "pictures that are not indexed": _vary(held_out, count, [2]),
    }


@functools.cache
def _sources() -> tuple[list[Path], list[Path]]:
    """The pictures to index, and those kept for queries."""
    folders = [SHARED / "data" / name for name in ("radiographs", "captions", "breast-ultrasound")]
    paths = sorted(path for folder in folders for path in folder.rglob("*.jpg"))
    if not paths:
        raise NotDone("the public data sets are not beside this checkout")
    return [path for n, path in enumerate(paths) if n % _HELD_OUT], paths[::_HELD_OUT]


@functools.cache
def _picture(path: Path) -> Image.Image:
    with Image.open(path) as picture:
        return picture.convert("L").resize((2 * _SIDE, 2 * _SIDE), Image.Resampling.BOX)


def _vary(paths: list[Path], count: int, seed: list[int]) -> Codes:
    random = np.random.default_rng(seed)
    codes = []
    for number in random.integers(len(paths), size=count):
        width, height = random.uniform(0.4, 1, 2) * 2  # in source pixels for each one drawn
        x, y = _SIDE + random.uniform(-0.5, 0.5, 2) * (2 - width, 2 - height) * _SIDE
        width *= 1 if random.random() < 0.5 else -1
        turn = math.radians(random.uniform(-30, 30))
        a, b = width * math.cos(turn), -height * math.sin(turn)
        d, e = width * math.sin(turn), height * math.cos(turn)
        affine = a, b, x - (a + b) * _SIDE / 2, d, e, y - (d + e) * _SIDE / 2
        view = _picture(paths[number]).transform(
            (_SIDE, _SIDE), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )
        grey = np.asarray(view)
        codes += encode(grey - grey.min(), [EDGE])
    return np.frombuffer(b"".join(codes), np.uint8).reshape(count, -1)
