import click

from dicombar.cli import options
from dicombar.cli.report import report


@click.command("tag")
@options.paths
@options.kinds
@click.option("--output", "-o", metavar="DIR", help="Tag copies in DIR; leave the originals alone.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@options.jobs
@options.index
@options.json_or_csv
def command(
    paths: tuple[str, ...],
    kinds: tuple[str, ...],
    output: str | None,
    dry_run: bool,
    jobs: int | None,
    index: str | None,
    form: str | None,
) -> None:
    """Write barcodes into DICOM files, and index them.

    One private block is added and no other byte changes. For a folder that a PACS manages, use
    `index` instead.

    \b
    Example:
      dicombar tag folder/
      dicombar tag folder/ --kind rbc16 --output tagged/
    """
    from dicombar.workflows import runs

    run = runs.tag(paths, kinds=kinds, output=output, dry_run=dry_run, index=index, jobs=jobs)
    report(run, paths, form)
