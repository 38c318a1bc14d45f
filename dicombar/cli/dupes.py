"""`dicombar dupes`"""

import click


@click.command("dupes")
def command() -> None:
    """Find images that are here twice."""
