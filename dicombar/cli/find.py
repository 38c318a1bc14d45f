from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from dicombar.cli import options
from dicombar.cli.output import (
    REGION_KEYS,
    count,
    describe_region,
    print_rows,
    print_table,
    printable,
    say,
    short,
    with_region,
)
from dicombar.cli.progress import with_progress
from dicombar.cli.report import say_failure

if TYPE_CHECKING:
    from dicombar.index import Index
    from dicombar.workflows.hits import Hit, Results


def _parse_box(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if len(box := [float(part) for part in text.split(",")]) == 4:
            return box
    raise click.BadParameter("give four numbers, such as 120,80,64,48")


@click.command("find")
@click.argument("query", type=options.existing)
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=click.Path(readable=False))
@click.option(
    "-k",
    metavar="N",
    type=click.IntRange(min=1),
    default=10,
    help="Hits for each query.  [default: 10]",
)
@click.option(
    "--kind", metavar="K", help="Rank by this kind, or by a sum: edge+rbc8.  [default: edge]"
)
@click.option(
    "--modality",
    "modalities",
    metavar="M",
    multiple=True,
    help="Only CT, MR, DX...; may be repeated.",
)
@click.option("--other-series", is_flag=True, help="Leave out the query's own series.")
@click.option("--other-patients", is_flag=True, help="Leave out the query's own patient.")
@click.option(
    "--by",
    type=click.Choice(["image", "series"], case_sensitive=False),
    default="image",
    help="Rank images or whole series.  [default: image]",
)
@click.option(
    "--frame",
    metavar="N",
    type=click.IntRange(min=1),
    help="The query's frame.  [default: the first that is not blank]",
)
@click.option(
    "--roi",
    metavar="N",
    type=click.IntRange(min=1),
    help="Search regions, with the query's region N.",
)
@click.option(
    "--box", metavar="X,Y,W,H", callback=_parse_box, help="Search regions, with this box in pixels."
)
@click.option(
    "--mask",
    metavar="FILE",
    type=options.existing,
    help="Search regions, with this mask (PNG, NIfTI).",
)
@options.jobs
@options.index
@options.json_or_csv
def command(
    query: str,
    paths: tuple[str, ...],
    kind: str | None,
    box: list[float] | None,
    mask: str | None,
    jobs: int | None,
    index: str | None,
    form: str | None,
    **criteria: Any,
) -> None:
    """Rank images by their likeness to QUERY.

    QUERY is a DICOM file, a picture or a folder of them, and needs no tags. With PATH, the index
    is first brought up to date for it; without, all that is in the index is searched.

    \b
    Example:
      dicombar find query.dcm
      dicombar find query.dcm archive/ -k 5 --other-patients
      dicombar find query.dcm --box 120,80,64,48
      dicombar find series-folder/ --by series
    """
    from dicombar.files import resolve_roots
    from dicombar.index import open_index
    from dicombar.workflows.find import Search, find_similar
    from dicombar.workflows.hits import Hit
    from dicombar.workflows.kinds import FIND_KIND, resolve_kinds

    if box and mask:
        raise click.UsageError("give --box or --mask, not both")
    search = Search(resolve_kinds(kind or FIND_KIND), outline=box or mask, **criteria)
    with open_index(index) as opened:
        results = find_similar(query, resolve_roots(paths), search, opened, jobs, with_progress)
        if form:
            keys = [each.name for each in dataclasses.fields(Hit) if each.name != "region"]
            print_rows(map(with_region, results), form, [*keys, *REGION_KEYS])
        else:
            _print_hits(results)
        _say_coverage(results, opened, index)
    if results.failures or not results:
        click.get_current_context().exit(1)


def _print_hits(results: Results) -> None:
    for n, (query, group) in enumerate(itertools.groupby(results, lambda hit: hit.query)):
        hits = list(group)
        if results.queries > 1:
            print("\n" * bool(n) + printable(short(query or "")))
        header = ["rank", "similarity", "distance", "frame", "path"]
        rows = [
            [hit.rank, f"{hit.similarity:.3f}", hit.distance, hit.frame, short(hit.path)]
            for hit in hits
        ]
        if results.of_regions:
            header[4:] = "roi", "path", "region"
            for row, hit in zip(rows, hits, strict=True):
                row[4:] = hit.roi, row[4], hit.region and describe_region(hit.region)
        print_table(header, rows, left=range(header.index("path"), len(header)))


def _say_coverage(results: Results, index: Index, index_option: str | None) -> None:
    """No search covers fewer images than the user thinks without saying so."""
    coverage, unit = results.coverage, "region" if results.of_regions else "image"
    for failure in results.failures:
        say_failure(failure)
    say(f"Searched {count(coverage.searched, unit)} by {results.kind}.")

    def mend(paths: Sequence[str] = ()) -> str:
        paths = paths or results.roots or _tops(index.folders()) or ["FOLDER"]
        words = [*(f"--kind={kind}" for kind in results.kind.split("+")), *paths]
        return "dicombar index " + shlex.join(
            words + ([f"--index={index_option}"] if index_option else [])
        )

    for number, noun, why, paths in (
        (coverage.lacking_kind, unit, " without that kind", ()),
        (coverage.unindexed_pictures, "picture", "", ()),
        (coverage.failed_files, "file", " that could not be read", ()),
        (len(results.unfollowed), "linked folder", "", results.unfollowed),
    ):
        if number:
            say(f"Not searched: {count(number, noun)}{why}. To add: {mend(paths)}")
    if results.unreachable:
        say(f"Not searched: {count(results.unreachable, unit)} that cannot be reached.")
    if coverage.blank:
        say(f"Not searched: {count(coverage.blank, f'blank {unit}')}, with nothing to match.")
    if results.gone:
        say(f"Dropped {count(results.gone, 'moved or deleted file')} from the index.")
    if results.refreshed:
        say(f"Computed again the stale barcodes of {count(results.refreshed, 'file')}.")
    _say_hints(results)


def _say_hints(results: Results) -> None:
    hits: Sequence[Hit] = results.hits
    if results.queries == 1 and hits and hits[0].query_frame:
        say(f"The query was frame {hits[0].query_frame}; choose another with --frame.")
    if hits and all(hit.same_series for hit in hits):
        say("Every hit is from the query's own series; --other-series looks beyond it.")
    if results.coverage.searched and not hits:
        say("No hits: each of them is the query itself, or was left out by a filter.")
    elif results.of_regions and not results.coverage.searched and not results.coverage.lacking_kind:
        say("No region fits this search. Tag images beside their SEG or RTSTRUCT, or with --rois.")
    elif not any(vars(results.coverage).values()) and not results.failures:
        say("No image fits this search. To add some: dicombar tag FOLDER, or dicombar index FOLDER")


def _tops(folders: set[str], most: int = 8) -> list[str]:
    """A few folders that cover the given ones."""
    from dicombar.files import ancestors

    while True:
        tops = sorted(each for each in folders if folders.isdisjoint(ancestors(each)))
        deepest = max((top.count(os.sep) for top in tops), default=0)
        if len(tops) <= most or deepest <= 1:
            return tops
        folders = {os.path.dirname(top) if top.count(os.sep) == deepest else top for top in tops}
