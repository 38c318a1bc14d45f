"""Starts storage SCPs and their senders, in a private network: some cannot bind to loopback."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .harness import DICOMBAR, Command, NotDone

PORT = "11112"


@dataclass(frozen=True)
class Receiver:
    command: Command
    is_done: Callable[[int], bool] = lambda count: True
    """Whether all work that follows the last answer has ended."""


def program(name: str) -> str | None:
    # pynetdicom installs scripts under the names of dcmtk's tools.
    folders = [each for each in os.get_exec_path() if Path(each) != DICOMBAR.parent]
    return shutil.which(name, path=os.pathsep.join([*folders, "/usr/sbin"]))


def peers(store: Path) -> dict[str, Receiver]:
    """Those that are installed, each with its defaults, writing into `store`."""
    found = {}
    if orthanc := program("Orthanc"):
        config = store.with_name("orthanc.json")
        folders = dict.fromkeys(["StorageDirectory", "IndexDirectory"], str(store))
        config.write_text(json.dumps({**folders, "DicomPort": int(PORT)}))
        found["Orthanc"] = Receiver([orthanc, config])
    script = [sys.executable, "-m", "pynetdicom", "storescp"]
    found["pynetdicom's storescp"] = Receiver([*script, "-od", store, PORT])
    if storescp := program("storescp"):
        found["dcmtk's storescp"] = Receiver([storescp, "--fork", "-od", store, PORT])
    return found


class Network(contextlib.ExitStack):
    def __init__(self, log: Path) -> None:
        super().__init__()
        self._log, self._inside = log, []
        script = f"{program('ip')} link set lo up && echo up && exec sleep infinity"
        holder = subprocess.Popen(["unshare", "-rn", "sh", "-c", script], stdout=subprocess.PIPE)
        self.enter_context(holder)
        self.callback(holder.kill)
        if not (holder.stdout and holder.stdout.readline()):
            raise NotDone("cannot make a private network with `unshare -rn` and `ip`")
        self._inside = ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]

    @contextlib.contextmanager
    def serving(self, receiver: Receiver) -> Iterator[int]:
        """Gives the process id, once it answers a C-ECHO."""
        server = self._start(receiver.command)
        try:
            echo = [str(program("echoscu")), "127.0.0.1", PORT]
            self.wait_until(lambda: self._start(echo).wait() == 0, "answer to C-ECHO")
            yield server.pid
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()

    def send(self, shares: Sequence[Sequence[Path]], *, no_delay: bool = True) -> None:
        """One storescu for each share, all at once."""
        storescu = [str(program("storescu")), "-R", "127.0.0.1", PORT]
        senders = [self._start([*storescu, *files], no_delay) for files in shares]
        if any([each.wait() for each in senders]):  # noqa: C419 - all are waited for
            raise NotDone(f"storescu failed\n{self._log.read_text()[-2000:]}")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + 300
        while not condition():
            if time.monotonic() > deadline:
                raise NotDone(f"no {what}\n{self._log.read_text()[-2000:]}")
            time.sleep(0.01)

    def _start(self, command: Command, no_delay: bool = True) -> subprocess.Popen[bytes]:
        # Without this, dcmtk and Orthanc lose 40 ms an image to Nagle's algorithm.
        environment = {**os.environ, "TCP_NODELAY": str(int(no_delay))}
        with self._log.open("a") as log:
            return subprocess.Popen(
                [*self._inside, *command],
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
