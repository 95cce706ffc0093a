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
from subtone_learner.sentences import MARKS, NEUTRAL


class AffectHead(nn.Module):
    directions: Tensor

    def __init__(self, config: ModelConfig, encoder: Encoder, num_categories: int) -> None:
        super().__init__()
        self._config, self._num_categories = config, num_categories
        self._input_scale = math.sqrt(encoder.final_width)
        self.hidden = nn.Sequential()
        for inputs, outputs in pairwise((encoder.final_width, *config.head_sizes)):
            self.hidden.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config.head_dropout)])
        self.to_classes = nn.Linear(config.head_sizes[-1], num_categories + config.neutral_class)
        # Starting from zero leaves the embedding at step 0 as the encoder gives it.
        self.to_features = nn.Linear(config.head_sizes[-1], num_categories + len(MARKS) + encoder.word_width)
        nn.init.zeros_(self.to_features.weight)
        nn.init.zeros_(self.to_features.bias)
        directions = nn.init.orthogonal_(torch.empty(self.to_features.out_features, encoder.pooled_width))
        self.register_buffer("directions", directions)

    def forward(self, encoded: Encoded) -> Tensor:
        hidden: Tensor = self.hidden(encoded.top * self._input_scale)
        return hidden

    def probabilities(self, encoded: Encoded) -> Tensor:
        """(n, num_categories). What a row lacks of 1 is the chance of `neutral`."""
        logits: Tensor = self.to_classes(self(encoded))
        return logits.softmax(1)[:, : self._num_categories]

    def embed(self, encoded: Encoded) -> Tensor:
        features = self.to_features(self(encoded)) @ self.directions
        return functional.normalize(encoded.pooled + self._config.affect_share * features)

    def as_dense_layers(self) -> nn.Sequential:
        """Plain Linear and ReLU layers that take a transformer's pooled vector to what `embed` normalises.

        The unit vector itself rides along beside the head's units, lifted by 1 so that no ReLU cuts it.
        """
        identity = torch.eye(self.directions.shape[1], device=self.directions.device)
        lift, layers = identity.new_ones(len(identity)), nn.Sequential()
        first, *later = (layer for layer in self.hidden if isinstance(layer, nn.Linear))
        layers.extend(
            [_linear(torch.cat([identity, first.weight * self._input_scale]), torch.cat([lift, first.bias])), nn.ReLU()]
        )
        for layer in later:
            layers.extend(
                [_linear(torch.block_diag(identity, layer.weight), torch.cat([0 * lift, layer.bias])), nn.ReLU()]
            )
        spread = self._config.affect_share * self.directions.T
        return layers.append(
            _linear(torch.cat([identity, spread @ self.to_features.weight], 1), spread @ self.to_features.bias - lift)
        )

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
                errors = (self.to_features(hidden) - _feature_targets(examples, encoder)).square().sum(1)
                losses = losses + config.feature_weight * errors
            return losses @ put(weights)


def _feature_targets(examples: Examples, encoder: Encoder) -> Tensor:
    """Each category's strength, the punctuation, and what the lexicon words mean, which tells fear from anger."""
    words, layout = examples.lexicon_words, examples.lexicon_words.layout
    meanings = (
        layout.sum(encoder.word_meanings(layout.put(words.ids))) / layout.put(layout.lengths.clip(1))[:, None].sqrt()
    )
    return torch.cat([layout.put(examples.targets.clip(max=1)), meanings], 1)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer
