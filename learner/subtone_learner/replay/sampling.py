"""Ways to draw runs for replay, with replacement. Each reads the store as it is and keeps no state of its own."""

import math
from collections.abc import Callable

import numpy as np

from subtone_learner.replay.config import ReplayConfig
from subtone_learner.replay.store import Indices, Store

BLOCK = 128


def uniform(store: Store, count: int, config: ReplayConfig, random: np.random.Generator) -> Indices:
    return random.integers(len(store.runs), size=count)


def recent(store: Store, count: int, config: ReplayConfig, random: np.random.Generator) -> Indices:
    num_runs = len(store.runs)
    mean_age = config.half_life / math.log(2) * num_runs / len(store.rows)
    # An exponential variable, wrapped around, is the same exponential cut off at the oldest run.
    ages = (random.exponential(mean_age, count) % num_runs).astype(np.int64)
    return num_runs - 1 - ages


def prioritised(store: Store, count: int, config: ReplayConfig, random: np.random.Generator) -> Indices:
    """Draw a block of runs by its sum, then a run within it. The sums are taken anew each time, so cannot drift."""
    priorities = store.runs["priority"]
    block_starts = np.arange(0, len(priorities), BLOCK)
    block_ends = np.add.reduceat(priorities, block_starts).cumsum(dtype=np.float64)
    starts = block_starts[block_ends.searchsorted(random.random(count) * block_ends[-1])]
    members = starts[:, None] + np.arange(BLOCK)
    ends = (priorities.take(members, mode="clip") * (members < len(priorities))).cumsum(axis=1)
    runs: Indices = starts + (ends >= random.random((count, 1)) * ends[:, -1:]).argmax(axis=1)
    return runs


SAMPLERS: dict[str, Callable[[Store, int, ReplayConfig, np.random.Generator], Indices]] = {
    "uniform": uniform,
    "recent": recent,
    "prioritised": prioritised,
}
