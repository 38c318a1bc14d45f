"""`tag` on a Dask cluster on this machine, beside local workers."""

import os

from . import corpora
from .harness import DICOMBAR, Bench, Contender, Table, expect_statuses


def run(bench: Bench) -> Table:
    table = Table("Dask")
    try:
        from distributed import LocalCluster
    except ImportError:
        table.notes.append("No rows: the extra `dask` is not installed.")
        return table
    jobs = len(os.sched_getaffinity(0)) + 2
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=jobs, threads_per_worker=1, **options) as cluster:
        for corpus in (corpora.ct_slices(bench), corpora.ct_slices(bench, count=10_000, size=128)):
            _compare(bench, corpus, cluster.scheduler_address, jobs, table)
    table.notes.append(f"{jobs} workers on each side; the cluster is already running.")
    return table


def _compare(bench: Bench, corpus: corpora.Corpus, address: str, jobs: int, table: Table) -> None:
    folder, count = bench.work / "files", len(corpus.files)

    def prepare() -> None:
        bench.clear_index()
        corpus.copy_to(folder)

    seconds = bench.race(
        {
            option: Contender(
                [DICOMBAR, "tag", "--json", folder, option, value],
                lambda output: expect_statuses(output, "tagged", count),
                prepare,
            )
            for option, value in (("--scheduler", address), ("--jobs", str(jobs)))
        }
    )
    table.compare(
        f"`tag --scheduler`, {corpus.name}",
        seconds["--scheduler"],
        "`--jobs`",
        seconds["--jobs"],
        within=1.25,
    )
