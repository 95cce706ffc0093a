"""Sentences as flat arrays: what workers send, the replay buffer stores and a batch holds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NEUTRAL = -1
"""The label of a sentence with no lexicon hit, or with a tie."""

MARKS = ("!", "?", "...")
"""Punctuation that serves as free labels, after the lexicon's categories in a target vector."""


@dataclass(frozen=True)
class Sentences:
    """Runs of consecutive sentences, ragged. Row i owns the next `lengths[i]` entries of the per-token arrays."""

    tokens: NDArray[np.int32]
    """(num_tokens,) ids, without special tokens."""
    lexicon_mask: NDArray[np.bool_]
    """(num_tokens,) whether the token is part of a lexicon word."""
    lengths: NDArray[np.int32]
    """(n,) at least 1 each."""
    labels: NDArray[np.int16]
    """(n,) the index of the category that wins the sentence, or NEUTRAL."""
    targets: NDArray[np.float32]
    """(n, num_targets): each category's summed word strength (1 at most a word), 0 or 1 a mark, then any hints."""
    has_next: NDArray[np.bool_]
    """(n,) whether row i + 1 is the sentence that follows row i. False for the last row."""

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def num_pairs(self) -> int:
        return int(self.has_next.sum())
