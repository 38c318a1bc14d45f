from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from dicombar.cli import options
from dicombar.cli.output import (
    REGION_KEYS,
    describe_region,
    print_rows,
    printable,
    say,
    with_region,
)

if TYPE_CHECKING:
    from dicombar.workflows.show import Barcode

_KEYS = ("path", "kind", "version", "frame", "roi", "bits", "blank", *REGION_KEYS, "hex")
_BITS_PER_LINE = 128
_FRAMES_DRAWN = 4


@click.command("show")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, readable=False))
@click.option("--frame", metavar="N", type=click.IntRange(min=1), help="Only this frame.")
@click.option(
    "--png", metavar="FILE", help="Draw one frame, its regions and its barcodes into FILE."
)
@options.index
@options.json_or_csv
def command(
    file: str, frame: int | None, png: str | None, index: str | None, form: str | None
) -> None:
    """Show the barcodes embedded in a file.

    \b
    Example:
      dicombar show chest.dcm
      dicombar show cine.dcm --frame 12 --png frame.png
    """
    from dicombar.files import resolve
    from dicombar.index import open_index
    from dicombar.workflows.show import read_barcodes

    barcodes = read_barcodes(file, frame)
    if any(barcode.region and not barcode.region.source_path for barcode in barcodes):
        with open_index(index) as opened:  # which may know where the regions' sources are
            barcodes = read_barcodes(file, frame, opened)
    if png:
        from dicombar.workflows.drawing import save_sheet

        save_sheet(file, frame or 1, barcodes, png)
    if form:
        path = resolve(file)
        print_rows(({"path": path, "hex": b.hex, **with_region(b)} for b in barcodes), form, _KEYS)
    elif barcodes:
        _draw(file, barcodes)
    if not barcodes:
        say(f"{file} has no barcodes; add them with: dicombar tag {shlex.quote(file)}")


def _draw(file: str, barcodes: Sequence[Barcode]) -> None:
    print(printable(file))
    frames = sorted({barcode.frame for barcode in barcodes})
    # One character shows two bits.
    glyphs = " ▐▌█" if sys.stdout.encoding.lower().startswith("utf") else " .:#"
    for barcode in barcodes:
        if barcode.frame not in frames[:_FRAMES_DRAWN]:
            continue
        title = [
            f"frame {barcode.frame}",
            f"{barcode.kind} version {barcode.version}",
            f"{barcode.bits} bits",
        ]
        if barcode.region:
            title.insert(1, f"region {barcode.roi}")
            title.append(describe_region(barcode.region))
        print("\n" + printable(", ".join(title + ["blank"] * barcode.blank)))
        pairs = "".join(glyphs[byte >> n & 3] for byte in barcode.data for n in (6, 4, 2, 0))
        for start in range(0, 0 if barcode.blank else len(pairs), _BITS_PER_LINE // 2):
            print(f"  {pairs[start : start + _BITS_PER_LINE // 2]}".rstrip())
    if len(frames) > _FRAMES_DRAWN:
        say(f"Drew {_FRAMES_DRAWN} of {len(frames):,} frames; see others with --frame or --json.")
