"""The learner's side of the stream: which chunks enter the replay buffer, and what has entered so far."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from subtone_cluster.journal.state import Event
from subtone_learner.chunk import Chunk, Skip
from subtone_learner.ledger import Ledger
from subtone_learner.replay.buffer import ReplayBuffer


class Intake:
    def __init__(self, buffer: ReplayBuffer, categories: tuple[str, ...]) -> None:
        self.buffer = buffer
        self.ledger = Ledger()
        self.counts = Counter(pairs_admitted=0, sentences_admitted=0, sentences_held_out=0)
        self.pass_has_text = False
        """Whether a finite source gave a sentence in this pass. If none did, another pass would be empty too."""
        self._categories = categories
        self._label_counts = np.zeros(1 + len(categories), dtype=np.int64)
        self._longest_delays: dict[str, float] = {}
        self._skipped: list[Skip] = []

    def admit(self, chunk: Chunk) -> bool:
        """False, with nothing changed, if the chunk does not start at the cursor that the ledger holds."""
        origin, sentences = chunk.origin, chunk.sentences
        if not self.ledger.advance(origin):
            return False
        self._skipped += chunk.skipped
        if repeat := self.ledger.skip_if_repeated(origin):
            self._skipped.append(repeat)
            return True
        self.counts.update({f"dropped/{reason}": count for reason, count in chunk.dropped.items()})
        self.counts["sentences_held_out"] += chunk.num_held_out
        if origin.live:
            self._note_delay("seconds_behind", origin.seconds_behind)
        if len(sentences):
            if origin.arrived_at is not None:
                self._note_delay("admission_delay", time.time() - origin.arrived_at)
            self.buffer.insert(sentences, origin.arrived_at)
            self.counts["sentences_admitted"] += len(sentences) - chunk.num_repeated
            self.counts["pairs_admitted"] += sentences.num_pairs
            self._label_counts += np.bincount(sentences.labels + 1, minlength=len(self._label_counts))
            self.pass_has_text |= not origin.live
        return True

    def begin_next_pass(self) -> None:
        self.ledger.begin_next_pass()
        self.pass_has_text = False

    def totals(self) -> dict[str, float]:
        return {**self.counts, "pass": self.ledger.pass_number + 1}

    def take_metrics(self) -> dict[str, float]:
        """The totals, and what describes the text admitted since the last call."""
        metrics = self.totals() | self._longest_delays
        if total := int(self._label_counts.sum()):
            shares = zip(("neutral", *self._categories), self._label_counts / total, strict=True)
            metrics |= {f"label_share/{name}": float(share) for name, share in shares} | {"labelled_now": total}
        self._label_counts[:], self._longest_delays = 0, {}
        return metrics

    def take_skipped(self) -> list[Event]:
        skipped, self._skipped = self._skipped, []
        return [{"type": "skipped", **asdict(skip)} for skip in dict.fromkeys(skipped)]

    def state(self) -> dict[str, Any]:
        return {"ledger": asdict(self.ledger), "counts": dict(self.counts), "pass_has_text": self.pass_has_text}

    def restore(self, state: dict[str, Any]) -> None:
        self.ledger = Ledger(**state["ledger"])
        self.counts = Counter(state["counts"])
        self.pass_has_text = state["pass_has_text"]

    def _note_delay(self, name: str, seconds: float) -> None:
        self._longest_delays[name] = max(self._longest_delays.get(name, 0.0), seconds)


class Feed(Protocol):
    """Brings the stream to an Intake: from a reader in this process, or from workers over a link."""

    def deliver(self, intake: Intake, wait_seconds: float) -> None:
        """Admit what has arrived, as far as the buffer wants it. With nothing there, wait at most this long."""

    def has_finished(self, pass_number: int) -> bool:
        """Whether every finite source has been delivered to its end in that pass."""

    def metrics(self) -> dict[str, float]: ...
