"""The neural rating: an LSTM rates windows of three sentences, and an SVR maps their median to the session."""

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from torch import nn

from subtone_workers.evaluate.features import Embedded, Floats
from subtone_workers.evaluate.folds import Indices

WINDOW = 3
WIDTH = 32
BATCH_SIZE = 128
NUM_UPDATES = 200
LEARNING_RATE = 3e-3
WORD_DIMENSIONS = 128


def windows(lengths: Indices) -> tuple[Indices, Indices]:
    """Rows (windows, WINDOW) that never cross a session's end, and each session's number of windows."""
    counts = np.maximum(lengths - WINDOW + 1, 1)
    ends = np.cumsum(lengths)
    firsts = np.concatenate([start + np.arange(count) for start, count in zip(ends - lengths, counts, strict=True)])
    return np.minimum(firsts[:, None] + np.arange(WINDOW), np.repeat(ends - 1, counts)[:, None]), counts


class NeuralRater:
    def __init__(self, train: Embedded, ratings: Floats) -> None:
        self._reduction = None
        if sparse.issparse(train.vectors):
            self._reduction = TruncatedSVD(min(WORD_DIMENSIONS, *train.vectors.shape), random_state=0)
            self._reduction.fit(train.vectors)
        self._range = ratings.min(), ratings.max()
        self._mean, self._spread = ratings.mean(), ratings.std() or 1.0
        standard = (ratings - self._mean) / self._spread
        # A serial run scores snapshots in the learner's process, whose random state must not move.
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            self._train(train, standard)
        self._svr = make_pipeline(StandardScaler(), SVR(kernel="linear")).fit(self._medians(train), standard)

    def rate(self, items: Embedded) -> Floats:
        rated: Floats = np.clip(self._svr.predict(self._medians(items)) * self._spread + self._mean, *self._range)
        return rated

    def _train(self, train: Embedded, ratings: Floats) -> None:
        inputs = self._inputs(train)
        rows, counts = map(torch.from_numpy, windows(train.lengths))
        targets = torch.from_numpy(ratings).float().repeat_interleave(counts)
        self._lstm, self._head = nn.LSTM(inputs.shape[1], WIDTH, batch_first=True), nn.Linear(WIDTH, 1)
        optimiser = torch.optim.Adam([*self._lstm.parameters(), *self._head.parameters()], LEARNING_RATE)
        for batch in torch.randint(len(rows), (NUM_UPDATES, BATCH_SIZE)):
            optimiser.zero_grad()
            nn.functional.mse_loss(self._rate_windows(inputs[rows[batch]]), targets[batch]).backward()
            optimiser.step()

    def _inputs(self, items: Embedded) -> torch.Tensor:
        vectors = self._reduction.transform(items.vectors) if self._reduction else items.vectors
        return torch.as_tensor(vectors, dtype=torch.float32)

    def _rate_windows(self, inputs: torch.Tensor) -> torch.Tensor:
        rated: torch.Tensor = self._head(self._lstm(inputs)[0][:, -1])[:, 0]
        return rated

    @torch.no_grad()
    def _medians(self, items: Embedded) -> Floats:
        inputs = self._inputs(items)
        rows, counts = windows(items.lengths)
        rated = torch.cat([self._rate_windows(inputs[block]) for block in torch.from_numpy(rows).split(4096)]).numpy()
        return np.array([[np.median(own)] for own in np.split(rated, np.cumsum(counts)[:-1])])
