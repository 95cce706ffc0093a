"""From a model's name to the model."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Union

from subtone_cluster.runs import find_snapshot

if TYPE_CHECKING:
    from subtone_learner.model import Model

ModelOrName = Union["Model", str, Path]


def load(model: str | Path, device: str | None = None) -> "Model":
    """Load `RUN` (its best snapshot), `RUN@latest`, `RUN@best`, `RUN@STEP` or a snapshot folder."""
    folder = find_snapshot(model)

    from subtone_learner.snapshot import load_snapshot  # torch is slow to import, so a wrong name fails first

    return load_snapshot(folder, device)


def as_model(model: ModelOrName, device: str | None = None) -> "Model":
    return load(model, device) if isinstance(model, str | PathLike) else model
