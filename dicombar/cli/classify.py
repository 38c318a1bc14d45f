"""`dicombar classify`: learn a table's labels and give them to new images."""

import click


@click.group("classify")
def command() -> None:
    """Learn the labels of a table, and predict them for other images."""
