"""Adapts all-MiniLM-L6-v2 to unlabelled sentences with sentence-transformers, as a user without Subtone would.

    python -m benchmarks.quality.peers tsdae|simcse SENTENCES.jsonl OUT [--cpu-minutes 30]

The budget is CPU time on one thread: 15 minutes of two cores are 30, and PyTorch gets more from each core alone than
from two together. Other work on the machine therefore takes nothing from it.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import DenoisingAutoEncoderLoss, MultipleNegativesRankingLoss
from transformers import TrainerCallback, TrainerControl

from subtone_learner.config import ModelConfig
from subtone_learner.devices import has_bfloat16, keep_freed_memory

BATCH_SIZES = {"tsdae": 16, "simcse": 64}
DELETED_SHARE = 0.6
REPORT_FILE = "trained.json"


class CpuBudget(TrainerCallback):
    def __init__(self, minutes: float) -> None:
        self._end = time.process_time() + 60 * minutes

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **_: Any) -> None:
        control.should_training_stop |= time.process_time() >= self._end


def damaged(text: str) -> str:
    words = text.split()
    return " ".join([word for word in words if random.random() >= DELETED_SHARE] or [random.choice(words)])


def adapt(method: str, texts: list[str], out: Path, cpu_minutes: float) -> None:
    # On a CPU, the fused attention kernel's backward pass in bfloat16 is the slower one.
    model = SentenceTransformer(ModelConfig.encoder, device="cpu", model_kwargs={"attn_implementation": "eager"})
    whole_length, model.max_seq_length = model.max_seq_length, ModelConfig.max_tokens + 2
    # Copies of a sentence in one batch would be false negatives for SimCSE.
    data = Dataset.from_dict({"text": list(dict.fromkeys(texts))})
    # SimCSE's two views of a sentence differ only by the encoder's dropout.
    view = damaged if method == "tsdae" else str
    data.set_transform(lambda batch: {"view": list(map(view, batch["text"])), "text": batch["text"]})
    arguments = SentenceTransformerTrainingArguments(
        output_dir=str(out),
        per_device_train_batch_size=BATCH_SIZES[method],
        learning_rate=3e-5,
        lr_scheduler_type="constant",
        use_cpu=True,
        bf16=has_bfloat16(torch.device("cpu")),
        save_strategy="no",
        logging_steps=200,
        disable_tqdm=True,
        report_to="none",
    )
    loss = DenoisingAutoEncoderLoss(model) if method == "tsdae" else MultipleNegativesRankingLoss(model)
    trainer = SentenceTransformerTrainer(model, arguments, data, loss=loss, callbacks=[CpuBudget(cpu_minutes)])
    steps = trainer.train().global_step
    model.max_seq_length = whole_length
    model.save(str(out), create_model_card=False)
    (out / REPORT_FILE).write_text(json.dumps({"steps": steps, "sentences": steps * BATCH_SIZES[method]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("method", choices=list(BATCH_SIZES))
    parser.add_argument("sentences", type=Path, help="what `subtone inspect --sentences --json` printed")
    parser.add_argument("out", type=Path)
    parser.add_argument("--cpu-minutes", type=float, default=30)
    options = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    with options.sentences.open(encoding="utf-8") as lines:
        adapt(options.method, [json.loads(line)["text"] for line in lines], options.out, options.cpu_minutes)


if __name__ == "__main__":
    main()
