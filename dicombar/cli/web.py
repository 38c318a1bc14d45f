from __future__ import annotations

import click

from dicombar.cli import options


@click.command("web")
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=options.existing)
@options.index
def command(paths: tuple[str, ...], index: str | None) -> None:
    """Browse and search the index in a web page."""
