from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from dicombar.cli import options
from dicombar.cli.output import print_rows, printable, say

if TYPE_CHECKING:
    from dicombar.workflows.show import Barcode

_KEYS = ("path", "kind", "version", "frame", "roi", "bits", "blank", "hex")
_BITS_PER_LINE = 128
_FRAMES_DRAWN = 4


@click.command("show")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, readable=False))
@click.option("--frame", metavar="N", type=click.IntRange(min=1), help="Only this frame.")
@click.option("--png", metavar="FILE", help="Draw one frame and its barcodes into FILE.")
@options.unused_index
@options.json_or_csv
def command(file: str, frame: int | None, png: str | None, form: str | None) -> None:
    """Show the barcodes embedded in a file.

    \b
    Example:
      dicombar show chest.dcm
      dicombar show cine.dcm --frame 12 --png frame.png
    """
    from dicombar.files import resolve
    from dicombar.workflows.show import read_barcodes

    barcodes = read_barcodes(file, frame)
    if png:
        from dicombar.workflows.drawing import save_sheet

        save_sheet(file, frame or 1, barcodes, png)
    if form:
        path = resolve(file)
        print_rows(({"path": path, "hex": b.hex, **vars(b)} for b in barcodes), form, _KEYS)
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
        title = f"frame {barcode.frame}, {barcode.kind} version {barcode.version}"
        print(f"\n{title}, {barcode.bits} bits" + (", blank" if barcode.blank else ""))
        pairs = "".join(glyphs[byte >> n & 3] for byte in barcode.data for n in (6, 4, 2, 0))
        for start in range(0, 0 if barcode.blank else len(pairs), _BITS_PER_LINE // 2):
            print(f"  {pairs[start : start + _BITS_PER_LINE // 2]}".rstrip())
    if len(frames) > _FRAMES_DRAWN:
        say(f"Drew {_FRAMES_DRAWN} of {len(frames):,} frames; see others with --frame or --json.")
