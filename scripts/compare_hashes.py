"""Compare dicombar's barcodes with pHash and PDQ on a labelled set of 8-bit pictures.

    pip install imagehash pdqhash
    python scripts/compare_hashes.py LABELS.csv

Prints two Markdown tables: how often the first hit has the query's label, and how often an altered
copy of a picture has its original as the first hit among all pictures. A tie counts as the share
of the tied hits that are right.
"""

import argparse
import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import imagehash
import numpy as np
import pdqhash
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dicombar.barcodes import KINDS, encode

Codes = dict[str, NDArray[np.uint8]]
"""For each method, one row of packed bits a picture."""

Mask = NDArray[np.bool_]


def recompress(picture: Image.Image) -> Image.Image:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=30)
    return Image.open(stream)


def halve(picture: Image.Image) -> Image.Image:
    return picture.reduce(2)


def window(picture: Image.Image) -> Image.Image:
    """Clip the darkest and the brightest 5% of the pixels, and stretch the rest."""
    low, high = np.percentile(np.asarray(picture), [5, 95])
    return _stretch(picture, low, high)


def narrow_window(picture: Image.Image) -> Image.Image:
    """Clip 40 grey levels at each end, whatever they hold: dark anatomy vanishes."""
    return _stretch(picture, 40, 215)


def _stretch(picture: Image.Image, low: float, high: float) -> Image.Image:
    shares = (np.asarray(picture, float) - low) / max(high - low, 1)
    return Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))


def overprint(picture: Image.Image) -> Image.Image:
    """Write three lines in white, in letters an eighteenth of the picture high."""
    copy = picture.copy()
    width, height = copy.size
    font = ImageFont.load_default(max(8, height // 18))
    draw = ImageDraw.Draw(copy)
    draw.text((0.03 * width, 0.03 * height), "DOE^JANE 1970\nID 0012345", fill=255, font=font)
    draw.text((0.5 * width, 0.9 * height), "R PORTABLE", fill=255, font=font)
    return copy


def crop(before: float, after: float) -> Callable[[Image.Image], Image.Image]:
    """Cut one share off the left and the top, and another off the right and the bottom."""

    def cut(picture: Image.Image) -> Image.Image:
        width, height = picture.size
        left, top = round(before * width), round(before * height)
        return picture.crop(
            (left, top, width - round(after * width), height - round(after * height))
        )

    return cut


def turn(picture: Image.Image) -> Image.Image:
    return picture.rotate(3, Image.Resampling.BILINEAR)


CHANGES = {
    "JPEG quality 30": recompress,
    "halved": halve,
    "windowed, 5th to 95th percentile": window,
    "windowed, levels 40 to 215": narrow_window,
    "overprinted": overprint,
    "cropped 7%, centred": crop(0.035, 0.035),
    "cropped 7%, off left and top": crop(0.07, 0),
    "cropped 7% off every side": crop(0.07, 0.07),
    "turned 3°": turn,
}


def hash_all(pictures: Iterable[Image.Image], names: Sequence[str]) -> Codes:
    """Return the barcodes of these kinds, and pHash and PDQ."""
    kinds = [KINDS[name] for name in names]
    rows = []
    for picture in pictures:
        grey = np.asarray(picture)
        ours = [np.frombuffer(code, np.uint8) for code in encode(grey - grey.min(), kinds)]
        phash = imagehash.phash(picture).hash
        pdq, _quality = pdqhash.compute(np.asarray(picture.convert("RGB")))
        rows.append([*ours, np.packbits(phash), np.packbits(pdq)])
    columns = map(np.array, zip(*rows, strict=True))
    return dict(zip([*names, "pHash", "PDQ"], columns, strict=True))


def first_hit(
    queries: NDArray[np.uint8], codes: NDArray[np.uint8], allowed: Mask, right: Mask
) -> str:
    """Return the percentage of right first hits; the masks have one row a query."""
    scores = []
    for query, candidates, wanted in zip(queries, allowed, right, strict=True):
        if candidates.any():
            distances = np.bitwise_count((codes ^ query).view(np.uint32)[candidates]).sum(axis=1)
            scores.append(wanted[candidates][distances == distances.min()].mean())
    return f"{100 * np.mean(scores):.1f}" if scores else "–"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print()


def print_accuracy(rows: Sequence[dict[str, str]], codes: Codes) -> None:
    """Search the training rows with each of them in turn, and with the test rows."""
    labels = np.array([row["label"] for row in rows])
    groups = np.array([row.get("group") or row["file"] for row in rows])
    test = np.array([row.get("split") == "test" for row in rows])
    allowed = (groups[:, None] != groups) & ~test
    right = labels[:, None] == labels

    def score(code: NDArray[np.uint8]) -> list[str]:
        return [first_hit(code[part], code, allowed[part], right[part]) for part in (~test, test)]

    print_table(
        ["first hit, %", "bits", f"leave one out ({(~test).sum()})", f"test rows ({test.sum()})"],
        ([name, str(8 * code.shape[1]), *score(code)] for name, code in codes.items()),
    )


def print_robustness(pictures: Sequence[Image.Image], codes: Codes) -> None:
    """Search all pictures with an altered copy of each."""
    # Public sets hold some pictures twice, and either twin is the original.
    seen: dict[bytes, int] = {}
    originals = np.array([seen.setdefault(picture.tobytes(), len(seen)) for picture in pictures])
    right = originals[:, None] == originals
    allowed = np.ones_like(right)
    table = []
    for title, change in CHANGES.items():
        copies = hash_all(map(change, pictures), ["edge", "rbc8"])
        scores = [first_hit(copy, codes[name], allowed, right) for name, copy in copies.items()]
        table.append([title, *scores])
    print_table([f"original first, % of {len(pictures)}", *copies], table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("labels", type=Path, help="columns file, label, and perhaps split, group")
    labels: Path = parser.parse_args().labels
    with labels.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    pictures = [Image.open(labels.parent / row["file"]).convert("L") for row in rows]
    codes = hash_all(pictures, list(KINDS))
    print_accuracy(rows, codes)
    print_robustness(pictures, codes)


if __name__ == "__main__":
    main()
