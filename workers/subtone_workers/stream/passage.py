"""A passage: what the reader hands out, and a chunk before it is labelled and tokenised."""

from dataclasses import dataclass, field

from subtone_learner.chunk import Origin, Skip
from subtone_workers.stream.cues import Sentence

PASSAGE_SENTENCES = 200
"""A passage ends soon after it has this many."""


@dataclass(frozen=True)
class Passage:
    """One advance of one shard's cursor. May hold no sentence, when it only reports a skip or a shard's end."""

    origin: Origin
    sentences: list[Sentence] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    """Lines removed by cleaning, counted by reason."""
    skipped: tuple[Skip, ...] = ()
