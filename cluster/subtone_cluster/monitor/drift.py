"""Notices that the stream has changed, from the label shares of arriving text and the loss on text not yet trained on.

A shift must be large enough to matter, and far beyond what the stream's own unevenness explains. Windows are counted in
sentences and steps rather than seconds, so that they mean the same on any machine.
"""

import math
from collections import defaultdict, deque
from typing import NamedTuple

from subtone_cluster.journal.history import Point

_STANDARD_ERRORS = 5
_BLOCK_SENTENCES = 400
_BLOCK_STEPS = 20
_REMEMBERED_BLOCKS = 80
_LEAST_SHARE_SHIFT = 0.11
_LEAST_LOSS_SHIFT = 0.1
"""As a share of the loss."""
_CLUMPING = 4
"""Neighbouring sentences share a mood, so a label's share varies at least this many times more than a coin's."""


class Mean(NamedTuple):
    value: float
    weight: float


def _pooled(means: list[Mean]) -> Mean:
    weight = sum(each.weight for each in means)
    return Mean(sum(each.value * each.weight for each in means) / weight, weight)


class Series:
    """One measurement, gathered into blocks of at least `block` weight. Windows are given in such blocks."""

    def __init__(self, block: int, windows: tuple[int, ...], least_reference: int) -> None:
        self._block, self._windows, self._least_reference = block, windows, least_reference
        self._blocks: deque[Mean] = deque(maxlen=_REMEMBERED_BLOCKS)
        self._open = Mean(0, 0)

    def shift(self, latest: Mean, least_shift: float, least_variance: float = 0) -> tuple[float, float] | None:
        """Take a measurement in. If the series has shifted, its mean before and its mean now."""
        self._open = _pooled([self._open, latest])
        if self._open.weight < self._block:
            return None
        self._blocks.append(self._open)
        self._open = Mean(0, 0)
        for window in self._windows:
            earlier, recent = list(self._blocks), list[Mean]()
            while earlier and sum(each.weight for each in recent) < window * self._block:
                recent.append(earlier.pop())
            if sum(each.weight for each in earlier) < self._least_reference * self._block:
                break
            before, now = _pooled(earlier), _pooled(recent)
            spread = sum(each.weight * (each.value - before.value) ** 2 for each in earlier) / max(1, len(earlier) - 1)
            error = math.sqrt(max(spread, least_variance) * (1 / before.weight + 1 / now.weight))
            if abs(now.value - before.value) > max(least_shift, _STANDARD_ERRORS * error):
                return before.value, now.value
        return None


class Drift:
    def __init__(self) -> None:
        self._labels: defaultdict[str, Series] = defaultdict(lambda: Series(_BLOCK_SENTENCES, (5, 20), 6))
        self._losses: defaultdict[bool, Series] = defaultdict(lambda: Series(_BLOCK_STEPS, (3,), 10))
        """By whether any text was replayed beside the fresh."""
        self._previous: Point | None = None

    def observe(self, point: Point) -> str | None:
        previous, self._previous = self._previous or point, point
        if point.values.get("pass") != previous.values.get("pass"):
            self._forget()  # the same files again, in another mix and easier than before, are no drift
        changes = [*self._label_shifts(point), *self._loss_shifts(point.values, point.step - previous.step)]
        if not changes:
            return None
        self._forget()  # from here on, the new text is the norm
        return f"the stream has changed: {'; '.join(changes)}"

    def _forget(self) -> None:
        self._labels.clear()
        self._losses.clear()

    def _label_shifts(self, point: Point) -> list[str]:
        changes = []
        for key, share in point.values.items():
            if key.startswith("label_share/"):
                latest = Mean(share, point.values["labelled_now"] * point.count)
                if shift := self._labels[key].shift(latest, _LEAST_SHARE_SHIFT, _CLUMPING * share * (1 - share)):
                    changes.append(f"{key.partition('/')[2]} lines went from {shift[0]:.0%} to {shift[1]:.0%}")
        return changes

    def _loss_shifts(self, values: dict[str, float], num_steps: int) -> list[str]:
        """Less the loss on replayed text, which learning, λ and the learning rate move just as much."""
        if "fresh_loss" not in values or num_steps <= 0:
            return []
        has_replay = "replayed_loss" in values
        # One report is one block at most, since how much blocks vary has to be seen.
        latest = Mean(values["fresh_loss"] - values.get("replayed_loss", 0), min(num_steps, _BLOCK_STEPS))
        shift = self._losses[has_replay].shift(latest, _LEAST_LOSS_SHIFT * values["fresh_loss"])
        if shift is None or (shift[1] < shift[0] and not has_replay):
            return []
        return [f"the loss on fresh text {'rose' if shift[1] > shift[0] else 'fell'} by {abs(shift[1] - shift[0]):.2f}"]
