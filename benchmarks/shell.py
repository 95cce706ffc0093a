"""Programs run as a user runs them, and timed from the start of a new process to its end."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import IO


def python(*arguments: object, output: IO[bytes] | int = subprocess.DEVNULL) -> float:
    """Runs it, and returns the seconds that it took."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], stdout=output, stderr=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr}")
    return time.perf_counter() - began


command = partial(python, "-m", "subtone")


def train_briefly(data: Path, out: Path, *options: object) -> Path:
    """A finished run of the default model. How long it trained has no bearing on its speed."""
    films = sorted((data / "corpus" / "films").iterdir())[:3]
    command("run", *films, "--out", out, "--serial", "--steps", 5, "--set", "monitor.dashboard=false", *options)
    return out
