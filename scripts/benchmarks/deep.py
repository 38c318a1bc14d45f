"""`tag --kind deep` beside a plain timm loop."""

import sys
from importlib.util import find_spec

from dicombar.learn.deep import MODEL, SIZE

from . import corpora
from .harness import DICOMBAR, Bench, Contender, Output, Table, expect, expect_statuses

# What a user would write: the same network at the same size, on all cores. It stores nothing.
_PLAIN_LOOP = f"""
import pathlib, sys
import pydicom, timm, torch

batch = int(sys.argv[2])
model = timm.create_model({MODEL!r}, pretrained=True, num_classes=0, img_size={SIZE}).eval()
mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))

def picture(path):
    grey = torch.from_numpy(pydicom.dcmread(path).pixel_array.astype("float32"))[None, None]
    grey = torch.nn.functional.interpolate(grey, {SIZE}, mode="bilinear", antialias=True)[0]
    return ((grey - grey.min()) / (grey.max() - grey.min()) - mean) / std

paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
with torch.inference_mode():
    for start in range(0, len(paths), batch):
        for row in model(torch.stack([picture(path) for path in paths[start : start + batch]])):
            print((row > 0).sum().item())
"""


def run(bench: Bench) -> Table:
    table = Table("The deep barcode")
    if not find_spec("timm"):
        table.notes.append("No rows: the extra ml is not installed.")
        return table
    corpus = corpora.ct_slices(bench, 300)
    folder, count = bench.work / "files", len(corpus.files)

    def prepare() -> None:
        bench.clear_index()
        corpus.copy_to(folder)

    def check_loop(output: Output) -> None:
        expect("images encoded", len(output.stdout.splitlines()), count)

    tag = Contender(
        [DICOMBAR, "tag", "--json", "--kind", "deep", folder],
        lambda output: expect_statuses(output, "tagged", count),
        prepare,
    )
    loops = {
        name: Contender([sys.executable, "-c", _PLAIN_LOOP, corpus.folder, str(batch)], check_loop)
        for name, batch in {"timm, one by one": 1, "timm, 16 at a time": 16}.items()
    }
    bench.execute([sys.executable, "-c", "from dicombar.learn import deep; deep.load_network()"])
    seconds = bench.race({"dicombar": tag, **loops})
    for name in loops:
        table.compare(f"`tag --kind deep`, {corpus.name}", seconds["dicombar"], name, seconds[name])
    table.notes += [
        corpus.note,
        "All times include loading torch and the network, but not downloading it.",
        "Only dicombar checks the weights, and writes, syncs and indexes the files.",
    ]
    return table
