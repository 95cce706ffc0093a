"""A model's vectors for some texts, computed once however many tasks and protocols read them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from subtone_workers.evaluate.features import Encode
from subtone_workers.evaluate.protocols import PROTOCOLS, Results, run_protocols
from subtone_workers.evaluate.task import Task
from subtone_workers.evaluate.trial import Trial
from subtone_workers.stream.lexicon.lexicon import Lexicon

CODES = "codes_"
"""Begins the name of a protocol that ran on the codes instead of the embeddings."""


class Representation:
    """`encode_codes` gives the vectors that the codes stand for. Baselines have neither it nor `codes`."""

    def __init__(self, encode: Encode, encode_codes: Encode | None = None, codes: Encode | None = None) -> None:
        self.encode, self.encode_codes, self.codes = encode, encode_codes, codes

    @classmethod
    def of_texts(
        cls, represent: Callable[[list[str]], Sequence[NDArray[Any]]], texts: Iterable[str]
    ) -> "Representation":
        """`represent` returns the embeddings alone, or the embeddings, the codes and the latents."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}

        def lookup(vectors: NDArray[Any]) -> Encode:
            return lambda texts: vectors[[rows[text] for text in texts]]

        embeddings, *of_codes = map(lookup, represent(list(rows)))
        return cls(embeddings, *reversed(of_codes))

    def score(self, task: Task, lexicon: Lexicon, protocols: Iterable[str] = PROTOCOLS) -> Results:
        def results(encode: Encode) -> Results:
            return run_protocols(Trial(task, encode, lambda text: bool(lexicon.matches(text))), protocols)

        of_codes = results(self.encode_codes) if self.encode_codes else {}
        return results(self.encode) | {CODES + protocol: metrics for protocol, metrics in of_codes.items()}


def flat_scores(results: Results) -> dict[str, float]:
    """Names such as `knn_accuracy`. The linear probe is the headline, so its own name is left out."""
    prefixes = {"linear": "", CODES + "linear": CODES}
    return {
        prefixes.get(protocol, f"{protocol}_") + metric: value
        for protocol, metrics in results.items()
        for metric, value in metrics.items()
        if metric != "confusion"
    }
