"""The affect head, whose loss is L2 and whose features take a share of the embedding."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subtone_learner.config import ModelConfig, TrainConfig
from subtone_learner.devices import in_float32
from subtone_learner.examples import Examples
from subtone_learner.networks.encoder import Encoded, Encoder
from subtone_learner.networks.ragged import Tokens
from subtone_learner.sentences import MARKS, NEUTRAL


class AffectHead(nn.Module):
    """Predicts a sentence's class, its grades (strengths and punctuation), and what its lexicon words mean.

    The meaning tells anger from fear where the lexicon calls both negative, and is what joins the embedding.
    """

    def __init__(self, config: ModelConfig, encoder: Encoder, num_categories: int) -> None:
        super().__init__()
        self._config, self._num_categories = config, num_categories
        self._input_scale = math.sqrt(encoder.final_width)
        self.hidden = nn.Sequential()
        for inputs, outputs in pairwise((encoder.final_width, *config.head_sizes)):
            self.hidden.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config.head_dropout)])
        self.to_classes = nn.Linear(config.head_sizes[-1], num_categories + config.neutral_class)
        self.to_grades = nn.Linear(config.head_sizes[-1], num_categories + len(MARKS))
        self.to_meaning = nn.Linear(config.head_sizes[-1], encoder.pooled_width)
        # Starting from zero leaves the embedding at step 0 as the encoder gives it.
        for weight in (*self.to_grades.parameters(), *self.to_meaning.parameters()):
            nn.init.zeros_(weight)

    def forward(self, encoded: Encoded) -> Tensor:
        hidden: Tensor = self.hidden(encoded.top * self._input_scale)
        return hidden

    def probabilities(self, encoded: Encoded) -> Tensor:
        """(n, num_categories). What a row lacks of 1 is the chance of `neutral`."""
        logits: Tensor = self.to_classes(self(encoded))
        return logits.softmax(1)[:, : self._num_categories]

    def embed(self, encoded: Encoded) -> Tensor:
        return functional.normalize(encoded.pooled + self._config.affect_share * self.to_meaning(self(encoded)))

    def loss(self, encoded: Encoded, examples: Examples, encoder: Encoder, config: TrainConfig) -> Tensor:
        """A mean per sentence, and 0 if no sentence has a class."""
        put, neutral = examples.tokens.layout.put, examples.labels == NEUTRAL
        classes = np.where(neutral, self.to_classes.out_features - 1, examples.labels)
        weights = examples.weights * (~neutral | self._config.neutral_class)
        if config.balance_classes:
            weights = weights / np.bincount(classes, weights).clip(1e-9)[classes]
        weights = (weights / max(weights.sum(), 1e-9)).astype(np.float32)
        with in_float32(encoded.finals.device):
            hidden = self(encoded)
            losses = functional.cross_entropy(self.to_classes(hidden), put(classes), reduction="none")
            if config.feature_weight:
                grade_errors = self.to_grades(hidden) - put(examples.targets.clip(max=1))
                meaning_errors = self.to_meaning(hidden) - _meaning_of(examples.lexicon_words, encoder)
                losses = losses + config.feature_weight * torch.cat([grade_errors, meaning_errors], 1).square().sum(1)
            return losses @ put(weights)

    def as_dense_layers(self) -> nn.Sequential:
        """Plain Linear and ReLU layers that take a transformer's pooled vector to what `embed` normalises.

        The unit vector itself rides along beside the head's units, lifted by 1 so that no ReLU cuts it.
        """
        share, last = self._config.affect_share, self.to_meaning
        identity, lift = torch.eye(last.out_features, device=last.bias.device), torch.ones_like(last.bias)
        first, *later = (layer for layer in self.hidden if isinstance(layer, nn.Linear))
        hidden = [(torch.cat([identity, first.weight * self._input_scale]), torch.cat([lift, first.bias]))]
        hidden += [(torch.block_diag(identity, layer.weight), torch.cat([0 * lift, layer.bias])) for layer in later]
        output = _linear(torch.cat([identity, share * last.weight], 1), share * last.bias - lift)
        return nn.Sequential(*(part for weights in hidden for part in (_linear(*weights), nn.ReLU())), output)


def _meaning_of(words: Tokens, encoder: Encoder) -> Tensor:
    """(n, pooled_width), about unit length, and zero for a sentence with no such word."""
    layout = words.layout
    meanings = (
        layout.sum(encoder.word_meanings(layout.put(words.ids))) / layout.put(layout.lengths.clip(1))[:, None].sqrt()
    )
    return functional.pad(meanings, (0, encoder.pooled_width - meanings.shape[1]))


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer
