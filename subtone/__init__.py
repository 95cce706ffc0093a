"""Sentence embeddings that know affect, and short discrete codes, learned online from dialogue."""

from pathlib import Path
from typing import TYPE_CHECKING

from subtone_learner.errors import InputError, RunError

if TYPE_CHECKING:
    from subtone_learner.model import Model

__all__ = ["InputError", "RunError", "load"]


def load(model: str | Path, device: str | None = None) -> "Model":
    """Load `RUN` (its best snapshot), `RUN@latest`, `RUN@best`, `RUN@STEP` or a snapshot folder."""
    from subtone_cluster.runs import find_snapshot

    folder = find_snapshot(model)

    from subtone_learner.snapshot import load_snapshot  # torch is slow to import, so a wrong name fails first

    return load_snapshot(folder, device)
