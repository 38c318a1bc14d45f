"""Runs commands side by side, checks that they did the work, and lays out the results."""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
DICOMBAR = Path(sys.executable).with_name("dicombar")

Command = Sequence[str | Path]


class NotDone(Exception):
    """A command failed or did less than it was asked, so its figure would mean nothing."""


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Contender:
    """A command to time. `prepare` runs before each run and `check` after, off the clock."""

    command: Command
    check: Callable[[Output], None]
    prepare: Callable[[], None] = lambda: None
    once: bool = False
    """For a peer so slow that one run tells."""


@dataclass(frozen=True)
class Bench:
    """What a subject gets: a folder of corpora that may be kept, and one of its own that is not."""

    corpora: Path
    work: Path
    scale: float
    repeats: int

    @property
    def index(self) -> Path:
        return self.work / "index"

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def clear_index(self) -> None:
        remove(self.index)

    def execute(self, command: Command, watch: Callable[[int], None] | None = None) -> Output:
        """Run to a clean exit on the scratch index; `watch` gets the process id every 10 ms."""
        environment = {**os.environ, "DICOMBAR_INDEX": str(self.index)}
        out, err = self.work / "stdout", self.work / "stderr"
        # Files, not pipes: reading a pipe would take a core from the command.
        with (
            out.open("w") as stdout,
            err.open("w") as stderr,
            subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment) as process,
        ):
            while watch and process.poll() is None:
                watch(process.pid)
                time.sleep(0.01)
        output = Output(out.read_text(), err.read_text())
        if process.returncode:
            name = " ".join(map(str, command[:3]))
            raise NotDone(f"{name} exited with {process.returncode}\n{output.stderr[-2000:]}")
        return output

    def race(self, contenders: Mapping[str, Contender]) -> dict[str, float]:
        """Each one's median seconds. They take turns, so that a slow spell hits all alike."""
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for repeat in range(1, self.repeats + 1):
            for name, contender in contenders.items():
                if contender.once and repeat > 1:
                    continue
                contender.prepare()
                os.sync()  # or its first fsync pays for writing out the preparation
                start = time.perf_counter()
                output = self.execute(contender.command)
                seconds[name].append(time.perf_counter() - start)
                contender.check(output)
                progress(f"{name}, run {repeat}: {seconds[name][-1]:.3f} s")
        return {name: statistics.median(times) for name, times in seconds.items()}


@dataclass
class Table:
    title: str
    rows: list[tuple[str, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    heads: tuple[str, ...] = ("", "dicombar", "peer", "ratio", "target")

    def compare(
        self,
        what: str,
        seconds: float,
        peer: str,
        peer_seconds: float,
        *,
        faster: float | None = None,
        within: float | None = None,
    ) -> None:
        """Add two times. A target is to be `faster` times as fast, or `within` times as long."""
        speed, target = peer_seconds / seconds, ""
        if faster:
            target = verdict(f"at least {faster:g}× as fast", speed >= faster)
        elif within:
            target = verdict(f"at most {within:g}× as long", 1 / speed <= within)
        as_fast = faster or (not within and speed >= 1)
        ratio = f"{speed:.2f}× as fast" if as_fast else f"{1 / speed:.2f}× as long"
        self.add(what, _duration(seconds), f"{peer}: {_duration(peer_seconds)}", ratio, target)

    def add(
        self, what: str, figure: str, peer: str = "", ratio: str = "", target: str = ""
    ) -> None:
        self.rows.append((what, figure, peer, ratio, target))

    def markdown(self) -> str:
        rows = [self.heads, ("---",) * len(self.heads), *self.rows]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        notes = "\n".join(f"- {note}" for note in dict.fromkeys(self.notes))
        return f"## {self.title}\n\n{table}\n\n{notes}".rstrip()


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise NotDone(f"{what}: expected {wanted}, found {found}")


def expect_statuses(output: Output, status: str, count: int) -> None:
    """The `--json` output of `tag` or its kin gives `count` files, all with this status."""
    found = Counter(json.loads(line)["status"] for line in output.stdout.splitlines())
    expect("statuses", dict(found), {status: count})


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_machine(scratch: Path) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    # The file system decides what fsync costs; on tmpfs it is free.
    file_system = subprocess.check_output(["df", "--output=fstype", scratch], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else platform.machine()}, "
        f"Python {platform.python_version()}, files on {file_system} with a warm cache."
    )


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
