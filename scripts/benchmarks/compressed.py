"""`tag` on each compressed syntax, beside the decoder alone on all cores."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid

from . import corpora
from .harness import DICOMBAR, Bench, Contender, Table, expect, expect_statuses, remove

_CODECS: dict[str, tuple[str, Callable[..., bytes], str]] = {
    "JPEG 2000 lossless": (
        uid.JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, codecformat="J2K"),
        "jpeg2k",
    ),
    "HTJ2K lossless": (uid.HTJ2KLossless, imagecodecs.htj2k_encode, "htj2k"),
    "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode, "jpegls"),
    "JPEG lossless": (
        uid.JPEGLosslessSV1,
        partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
        "jpeg8",
    ),
    "JPEG 12-bit": (
        uid.JPEGExtended12Bit,
        partial(imagecodecs.jpeg8_encode, level=90, bitspersample=12),
        "jpeg8",
    ),
}
_DECODE = """
import concurrent.futures, pathlib, sys, imagecodecs
def decode(path):
    return getattr(imagecodecs, sys.argv[2] + "_decode")(path.read_bytes()).ndim == 2
with concurrent.futures.ProcessPoolExecutor() as pool:
    print(sum(pool.map(decode, pathlib.Path(sys.argv[1]).iterdir())))
"""


def run(bench: Bench) -> Table:
    corpus = corpora.radiographs(bench)
    table = Table(
        "Compressed files",
        notes=[corpus.note, "The decoder reads bare streams, and writes nothing."],
    )
    for name in _CODECS:
        _compare(bench, corpus, name, table)
    _compare(bench, corpus, "JPEG 2000 lossless", table, as_frames=True)
    return table


def _compare(
    bench: Bench, corpus: corpora.Corpus, name: str, table: Table, *, as_frames: bool = False
) -> None:
    syntax, encode, decoder = _CODECS[name]
    count = len(corpus.files)

    def build(folder: Path) -> None:
        (folder / "dicom").mkdir()
        (folder / "streams").mkdir()
        streams = []
        for path in corpus.files:
            dataset = pydicom.dcmread(path)
            streams.append(bytes(encode(np.minimum(dataset.pixel_array, 4095))))
            (folder / "streams" / path.stem).write_bytes(streams[-1])
            if not as_frames or len(streams) == count:
                dataset.PixelData = pydicom.encaps.encapsulate(streams)
                dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
                dataset.NumberOfFrames, streams = len(streams), []
                dataset.save_as(folder / "dicom" / path.name)

    files = 1 if as_frames else count
    folder = corpora.built(bench, f"compressed-{syntax}-{count}-in-{files}", build)
    work = bench.work / "files"

    def prepare() -> None:
        remove(bench.index)
        corpora.Corpus(folder / "dicom", "", "").copy_to(work)

    seconds = bench.race(
        {
            "dicombar": Contender(
                [DICOMBAR, "tag", "--json", work],
                lambda out: expect_statuses(out, "tagged", files),
                prepare,
            ),
            "decoder": Contender(
                [sys.executable, "-c", _DECODE, folder / "streams", decoder],
                lambda output: expect("images decoded", int(output.stdout), count),
            ),
        }
    )
    what = f"{corpus.name}, {name}" + ", as the frames of one file" * as_frames
    table.compare(what, seconds["dicombar"], "the decoder", seconds["decoder"], within=1.2)
