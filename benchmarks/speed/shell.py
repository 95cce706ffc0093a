"""Programs timed as a user waits for them: from the start of a new process to its end."""

import subprocess
import sys
import time
from pathlib import Path


def python(*arguments: object) -> float:
    """Runs it, and returns the seconds that it took."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr}")
    return time.perf_counter() - began


def command(*arguments: object) -> float:
    return python("-m", "subtone", *arguments)


def train_briefly(data: Path, out: Path, *options: object) -> Path:
    """A finished run of the default model. How long it trained has no bearing on its speed."""
    films = sorted((data / "corpus" / "films").iterdir())[:3]
    command("run", *films, "--out", out, "--serial", "--steps", 5, "--set", "monitor.dashboard=false", *options)
    return out
