"""Each context objective of `adapt`, with the other losses off, against sentence-transformers' trainer.

Both train the same upper layers of the same encoder on the same pairs, cut to the same length, with no dropout, in
bfloat16 where the CPU has it. The peer has eager attention, which is its faster kind on a CPU. For the next sentence
its batch has as many pairs as Subtone's have on average. For the decoder it has 8, since its larger batches are
slower; its decoder is the one that it ties to the encoder, far larger than Subtone's.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import DenoisingAutoEncoderLoss, MultipleNegativesRankingLoss
from transformers import TrainerCallback, TrainerControl

from benchmarks.speed.rows import Row
from benchmarks.speed.trainers import Workload, default_step_rows
from benchmarks.stepping import stepper
from subtone_learner.devices import has_bfloat16

OTHER_LOSSES_OFF = {"train.lambda_schedule": "1", "train.anchor_weight": 0, "train.vq_weight": 0}
DECODER_BATCH = 8
TURN_SECONDS = 2.5
NUM_ROUNDS = 4


class TakingTurns(TrainerCallback):
    """Like `race`, for a peer that runs its own loop: after each of its turns, Subtone has one as long."""

    def __init__(self, our_step: Callable[[], int], clock: Callable[[], float]) -> None:
        self._our_step, self._clock = our_step, clock
        self._rounds: list[tuple[float, float]] = []
        self._began, self._num_pairs = clock(), 0

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **_: Any) -> None:
        self._num_pairs += args.per_device_train_batch_size
        if (theirs := self._rate_if_turn_is_over()) is None:
            return
        while (ours := self._rate_if_turn_is_over()) is None:
            self._num_pairs += self._our_step()
        self._rounds.append((ours, theirs))
        control.should_training_stop = len(self._rounds) > NUM_ROUNDS

    def medians(self) -> list[float]:
        """Ours and theirs. The first round warms them up."""
        return [statistics.median(rates) for rates in zip(*self._rounds[1:], strict=True)]

    def _rate_if_turn_is_over(self) -> float | None:
        if (spent := self._clock() - self._began) < TURN_SECONDS:
            return None
        rate, self._began, self._num_pairs = self._num_pairs / spent, self._clock(), 0
        return rate


def measure(data: Path, clock: Callable[[], float] = time.perf_counter) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        workload = Workload.prepare("adapt", data, Path(folder))
        for name, term, loss, batch_size, target in (
            ("next-sentence", "next_sentence", MultipleNegativesRankingLoss, None, 4),
            ("decoder", "decoder", DenoisingAutoEncoderLoss, DECODER_BATCH, 6),
        ):
            trainer = workload.trainer(OTHER_LOSSES_OFF | {"model.context": [term]})
            turns = TakingTurns(stepper(trainer), clock)
            _peer(workload, loss, batch_size or round(trainer.pairs_trained / trainer.step), turns).train()
            ours, theirs = turns.medians()
            yield Row(f"`adapt`, {name} objective", "pairs/s", ours, loss.__name__, theirs, target)
        yield from default_step_rows(workload)


def _peer(workload: Workload, loss_class: Any, batch_size: int, turns: TakingTurns) -> SentenceTransformerTrainer:
    config = workload.config({}).model
    model = SentenceTransformer(config.encoder, device="cpu", model_kwargs={"attn_implementation": "eager"})
    model.max_seq_length = config.max_tokens + 2
    loss = loss_class(model)
    model.requires_grad_(False).transformers_model.encoder.layer[-config.trained_layers :].requires_grad_(True)
    if isinstance(loss, DenoisingAutoEncoderLoss):
        loss.decoder.set_attn_implementation("eager")
    for dropout in (part for part in loss.modules() if isinstance(part, torch.nn.Dropout)):
        dropout.p = 0.0

    sentences = (each for passage in workload.passages for each in passage.sentences)
    pairs = [{"first": each.previous, "second": each.text} for each in sentences if each.previous and not each.held_out]
    arguments = SentenceTransformerTrainingArguments(
        output_dir=str(workload.folder.path / "peer"),
        per_device_train_batch_size=batch_size,
        use_cpu=True,
        bf16=has_bfloat16(torch.device("cpu")),
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    return SentenceTransformerTrainer(model, arguments, Dataset.from_list(pairs), loss=loss, callbacks=[turns])
