"""`dicombar keywords`: train a model on captions, and generate keywords with it."""

import click


@click.group("keywords")
def command() -> None:
    """Train a keyword model on captioned images, and generate keywords."""
