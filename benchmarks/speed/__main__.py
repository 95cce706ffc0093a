"""Times each stage beside its peer, and prints the table of docs/performance.md.

python -m benchmarks.speed DATA [--only STAGE...]
"""

import argparse
import multiprocessing
import os
import platform
import re
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.speed.rows import Row

STAGES = ("adapt", "paper", "quantiser", "reading", "replay", "encoding", "running", "commands")
"""Each is a module here with `measure(data: Path) -> Iterator[Row]`."""

HEADER = "| work | unit | Subtone | peer | its figure | ratio | target | |\n|---|---|--:|---|--:|--:|--:|---|"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(row: Row) -> str:
    if row.theirs is None:
        theirs, ratio, target = "", "", f"{'≤' if row.lower_is_better else '≥'} {row.target or 0:g}"
    else:
        theirs, ratio, target = figure(row.theirs), f"{row.ratio:.2f}×", f"{row.target or 0:g}×"
    verdict = ["", ""] if row.met is None else [target, "met" if row.met else "**missed**"]
    return f"| {' | '.join([row.name, row.unit, figure(row.ours), row.peer, theirs, ratio, *verdict])} |"


def hardware() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    num_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{named[1] if named else platform.machine()}, {num_cores} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, torch {version('torch')}"
    )


def print_stage(stage: str, data: Path) -> None:
    table = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the peers print stays out of the table.
    for row in import_module(f"benchmarks.speed.{stage}").measure(data):
        print(line(row), file=table, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that docs/development.md describes")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, metavar="STAGE", help=", ".join(STAGES))
    arguments = parser.parse_args()
    if not (arguments.data / "corpus").is_dir():
        parser.error(f"{arguments.data} has no corpus folder: docs/development.md lists what it must hold")

    print(f"{hardware()}\n\n{HEADER}", flush=True)
    failed = []
    for stage in arguments.only:
        began = time.monotonic()
        # A process each, so that no stage inherits another's threads, caches or heap.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                process.submit(print_stage, stage, arguments.data.resolve()).result()
            except Exception:
                traceback.print_exc()
                failed.append(stage)
        print(f"{stage} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
