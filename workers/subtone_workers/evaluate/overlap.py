"""How many test texts a model could have met in training. Sentences are matched by their letters and digits alone."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from subtone_workers.evaluate.task import Task
from subtone_workers.stream.cues import Cue
from subtone_workers.stream.splitter import Splitter

Fingerprints = NDArray[np.uint64]

MIN_LONG_WORDS = 5
"""Shorter lines, such as "I don't know", occur in any dialogue."""

_NOT_LETTERS = re.compile(r"[\W_]+")


def fingerprints(sentences: Iterable[str]) -> Fingerprints:
    letters = (_NOT_LETTERS.sub("", sentence).casefold().encode() for sentence in sentences)
    return np.frombuffer(b"".join(blake2b(own, digest_size=8).digest() for own in letters), np.uint64)


def sentences_of(text: str) -> list[str]:
    """As the stream would clean and split it."""
    return [sentence.text for sentence in Splitter(0, whole_rows=False).feed(Cue(text))] or [text]


def count_seen(task: Task, stream: Fingerprints) -> dict[str, int]:
    """A text was seen if the stream has it whole, or has each of its sentences."""
    texts = [text for index in np.flatnonzero(task.tested) for text in task.items[index].texts]
    parts = [sentences_of(text) for text in texts]
    known = np.isin(fingerprints([*texts, *(sentence for own in parts for sentence in own)]), stream)
    starts = np.cumsum([0, *map(len, parts[:-1])])
    seen = known[: len(texts)] | np.logical_and.reduceat(known[len(texts) :], starts)
    is_long = np.array([len(re.findall(r"\w\S*", text)) >= MIN_LONG_WORDS for text in texts])
    return {"test_texts": len(texts), "seen": int(seen.sum()), "seen_long": int((seen & is_long).sum())}
