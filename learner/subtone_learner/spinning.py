"""How long torch's idle threads spin before they sleep."""

import os


def spin_briefly() -> None:
    """Call it before torch is imported, which is when GNU OpenMP reads its variables.

    By default a thread spins for milliseconds after each operation. When anything else wants a core, the thread
    that has work then waits for the one that spins, and a step takes several times as long.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
