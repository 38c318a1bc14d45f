"""Times whole dicombar processes beside their peers, and prints Markdown tables. Linux only.

A subject is a module here with a function `run(bench: Bench) -> Table`; its name is the module's,
and the first line of its docstring is its help.
"""

import argparse
import compileall
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from .harness import ROOT, Bench, NotDone, describe_machine


def main() -> int:
    subjects = _subjects()
    options = _parse(subjects)
    compileall.compile_dir(ROOT / "dicombar", quiet=1)  # as pip does for the peers
    if options.scratch:
        options.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="dicombar-benchmark-", dir=options.scratch) as folder:
        corpora = (options.scratch or Path(folder)).resolve()
        print(describe_machine(corpora), f"Times are medians of {options.repeats}.")
        if options.scale != 1:
            print(f"Corpora are scaled by {options.scale:g}; the targets are for full size.")
        for name in options.subjects or subjects:
            with tempfile.TemporaryDirectory(dir=folder) as work:
                bench = Bench(corpora, Path(work).resolve(), options.scale, options.repeats)
                try:
                    print(f"\n{subjects[name].run(bench).markdown()}", flush=True)
                except NotDone as error:
                    print(f"{name}: {error}", file=sys.stderr)
                    return 1
    return 0


def _subjects() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = {name: importlib.import_module(f".{name}", __name__) for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "run")}


def _parse(subjects: dict[str, ModuleType]) -> argparse.Namespace:
    lines = [f"  {name:8}{str(each.__doc__).splitlines()[0]}" for name, each in subjects.items()]
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description=__doc__.splitlines()[0],
        epilog="\n".join(["subjects:", *lines, "", "example: scripts/benchmark tag find"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help="default: all")
    parser.add_argument(
        "--scratch", type=Path, metavar="DIR", help="keep the corpora here, and reuse them"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="e.g. 0.1 for corpora a tenth as big"
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default: 3)")
    options = parser.parse_args()
    for name in options.subjects:
        if name not in subjects:
            parser.error(f"no subject {name!r}; choose from {', '.join(subjects)}")
    if not options.scale > 0 or options.repeats < 1:
        parser.error("--scale and --repeats must be above 0")
    return options
