"""`serve` beside Orthanc and two storescp, from the first byte until all is findable."""

import os
import statistics
import time
from pathlib import Path

from dicombar.index import open_index

from . import corpora
from .corpora import Corpus
from .harness import DICOMBAR, Bench, Table, expect, expect_statuses, progress, remove, verdict
from .receivers import PORT, Network, Receiver, peers, program

NODE, NODE_WITH_NAGLE = "dicombar", "dicombar, default TCP"


def run(bench: Bench) -> Table:
    table = Table("The node")
    if not program("storescu"):
        table.notes.append("No rows: storescu is not installed (Debian: dcmtk).")
        return table
    if not program("Orthanc"):
        table.notes.append("No rows for Orthanc: it is not installed (Debian: orthanc).")
    with Network(bench.work / "log") as network:
        for corpus in (corpora.ct_slices(bench), corpora.radiographs(bench)):
            table.notes.append(corpus.note)
            for senders in (1, 4):
                _race(bench, network, corpus, senders, table)
        _memory(bench, network, table)
    table.notes += [
        "The senders are dcmtk's storescu, on the same cores. All have `TCP_NODELAY=1` except in "
        "the rows that say otherwise.",
        "dicombar's time ends when the last image is tagged and in the index, the others' with "
        "their last answer. Orthanc syncs and indexes; the two storescp do neither.",
    ]
    return table


def _race(bench: Bench, network: Network, corpus: Corpus, senders: int, table: Table) -> None:
    files, store = corpus.files, bench.work / "store"
    count = len(files)
    shares = [files[count * n // senders : count * (n + 1) // senders] for n in range(senders)]
    receivers = {NODE: _node(bench), NODE_WITH_NAGLE: _node(bench), **peers(store)}
    times: dict[str, list[float]] = {name: [] for name in receivers}
    for repeat in range(1, bench.repeats + 1):
        for name, receiver in receivers.items():
            no_delay = name != NODE_WITH_NAGLE
            times[name].append(_time(bench, network, receiver, shares, no_delay=no_delay))
            expect(f"objects that {name} stored", _count_objects(store), count)
            if name in (NODE, NODE_WITH_NAGLE):
                _expect_tagged(bench, count)
            progress(f"{name}, {senders} sending, run {repeat}: {times[name][-1]:.3f} s")

    seconds = {name: statistics.median(each) for name, each in times.items()}
    ours, with_nagle = seconds.pop(NODE), seconds.pop(NODE_WITH_NAGLE)
    what = f"{corpus.name}, {senders} sending"
    table.add(what, f"{count / ours:.0f} images a second")
    for name, theirs in seconds.items():
        table.compare(what, ours, name, theirs, faster=2 if name == "Orthanc" else None)
    table.compare(f"{what} without `TCP_NODELAY`", with_nagle, "with it", ours, within=1.25)


def time_node(bench: Bench, network: Network, files: list[Path]) -> float:
    seconds = _time(bench, network, _node(bench), [files])
    _expect_tagged(bench, len(files))
    return seconds


def _time(
    bench: Bench,
    network: Network,
    receiver: Receiver,
    shares: list[list[Path]],
    *,
    no_delay: bool = True,
) -> float:
    _clear(bench)
    count = sum(map(len, shares))
    with network.serving(receiver):
        os.sync()
        start = time.perf_counter()
        network.send([each for each in shares if each], no_delay=no_delay)
        network.wait_until(lambda: receiver.is_done(count), "end to the tagging")
        return time.perf_counter() - start


def _memory(bench: Bench, network: Network, table: Table) -> None:
    corpus, node = corpora.multi_frame(bench), _node(bench)
    _clear(bench)
    with network.serving(node) as pid:
        network.send([corpus.files])
        network.wait_until(lambda: node.is_done(1), "end to the tagging")
        megabytes = _peak_memory(pid) / 1e6
    _expect_tagged(bench, 1)
    target = verdict("under 300 MB", megabytes < 300)
    table.add(f"memory, {corpus.name}", f"{megabytes:.0f} MB", target=target)
    table.notes.append("Memory is the sum of the peak resident sizes of all the node's processes.")


def _node(bench: Bench) -> Receiver:
    def is_done(count: int) -> bool:
        with open_index(bench.index) as index:
            return sum(len(index.listing(folder)) for folder in index.folders()) >= count

    places = ["--store", bench.work / "store", "--index", bench.index]
    return Receiver([DICOMBAR, "serve", *places, "--port", PORT], is_done)


def _clear(bench: Bench) -> None:
    bench.clear_index()
    remove(bench.work / "store")
    (bench.work / "store").mkdir()


def _count_objects(store: Path) -> int:
    def is_dicom(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(132).endswith(b"DICM")

    return sum(is_dicom(path) for path in store.rglob("*") if path.is_file())


def _expect_tagged(bench: Bench, count: int) -> None:
    studies = (bench.work / "store").glob("[!.]*")
    expect_statuses(bench.execute([DICOMBAR, "tag", "--json", *studies]), "unchanged", count)


def _peak_memory(pid: int) -> int:
    process = Path(f"/proc/{pid}")
    own = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    lists = (each.read_text() for each in process.glob("task/*/children"))
    return own + sum(_peak_memory(int(child)) for each in lists for child in each.split())
