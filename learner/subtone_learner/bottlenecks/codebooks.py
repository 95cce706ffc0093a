"""Vector quantisation: each sub-encoder's output is replaced by the nearest vector of its own codebook."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from subtone_learner.bottlenecks.base import Bottleneck, Bottlenecked, all_finite, look_up
from subtone_learner.bottlenecks.config import BottleneckConfig

EPSILON = 1e-9
DEAD_BELOW = 0.25
"""A code is dead below this share of its codebook's mean usage. A fixed count would suit only one batch size and K."""
CODES_PER_REVIVAL = 64
"""At most one code in this many is revived in a step, so that no two take the same row."""


class Codebooks(Bottleneck):
    vectors: Tensor
    """(M, K, d)"""
    cluster_sizes: Tensor
    """(M, K): like `counts`, except that a revived code starts again from the mean."""

    def __init__(self, config: BottleneckConfig, width: int) -> None:
        super().__init__(config, width, width // config.num_codebooks)
        self.register_buffer("cluster_sizes", torch.zeros_like(self.counts))

    @abstractmethod
    def codebook_loss(self, parts: Tensor, chosen: Tensor) -> Tensor | float: ...

    @abstractmethod
    def moved_vectors(self, parts: Tensor, chosen: Tensor, codes: Tensor, sizes: Tensor) -> Tensor:
        """A copy of the vectors, after whatever they learn from the batch outside the optimiser."""

    def narrow(self, parts: Tensor, commitment: float | Tensor) -> Bottlenecked:
        # Nothing else keeps the encoder's outputs from growing away from the codebook.
        parts = functional.rms_norm(parts, parts.shape[2:])
        codes = self._nearest(parts)
        chosen = look_up(self.vectors, codes)
        loss = commitment * functional.mse_loss(parts, chosen.detach()) + self.codebook_loss(parts.detach(), chosen)
        latents = chosen.detach()
        if self.training:
            self._learn(parts, latents, codes)
            latents = self._with_gradient(parts, latents)
        return Bottlenecked(latents.flatten(1), codes, loss)

    def latents_of(self, codes: Tensor) -> Tensor:
        return look_up(self.vectors, codes).flatten(1)

    def _with_gradient(self, parts: Tensor, chosen: Tensor) -> Tensor:
        """The value of `chosen`, with a gradient that flows to `parts`."""
        zero = parts - parts.detach()
        if not self.config.adaptive_gradients:
            return chosen + zero
        # The decoder's gradient is taken at the code, and says less about a part that is far from it.
        error = (parts.detach() - chosen).square().mean(2, keepdim=True)
        return chosen.addcdiv(zero, 1 + error)

    @torch.no_grad()
    def _nearest(self, parts: Tensor) -> Tensor:
        # The squared distance, less the part's own squared length, which is the same for every code.
        lengths = torch.linalg.vecdot(self.vectors, self.vectors)[:, None]
        distances = torch.baddbmm(lengths, parts.transpose(0, 1), self.vectors.mT, alpha=-2)
        # numpy's argmin is vectorised, and torch's on a CPU is not.
        codes = torch.from_numpy(distances.numpy().argmin(2)) if distances.is_cpu else distances.argmin(2)
        return codes.T.contiguous()

    @torch.no_grad()
    def _learn(self, parts: Tensor, chosen: Tensor, codes: Tensor) -> None:
        sizes = self.with_batch(self.cluster_sizes, codes)
        vectors = self.moved_vectors(parts, chosen, codes, sizes)
        if self.config.revival:
            _revive(vectors, sizes, parts)
        finite = all_finite(parts)
        torch.where(finite, vectors, self.vectors, out=self.vectors)
        torch.where(finite, sizes, self.cluster_sizes, out=self.cluster_sizes)


class RegularCodebooks(Codebooks):
    """The optimiser pulls each vector towards the parts that chose it."""

    def __init__(self, config: BottleneckConfig, width: int) -> None:
        super().__init__(config, width)
        self.vectors = nn.Parameter(_initial_vectors(config, width))

    def codebook_loss(self, parts: Tensor, chosen: Tensor) -> Tensor:
        return functional.mse_loss(chosen, parts)

    def moved_vectors(self, parts: Tensor, chosen: Tensor, codes: Tensor, sizes: Tensor) -> Tensor:
        return self.vectors.clone()


class EmaCodebooks(Codebooks):
    """Each vector is the moving average of the parts that chose it."""

    def __init__(self, config: BottleneckConfig, width: int) -> None:
        super().__init__(config, width)
        self.register_buffer("vectors", _initial_vectors(config, width))

    def codebook_loss(self, parts: Tensor, chosen: Tensor) -> float:
        return 0.0

    def moved_vectors(self, parts: Tensor, chosen: Tensor, codes: Tensor, sizes: Tensor) -> Tensor:
        # The moving sum over the moving size, written as a correction: no sum is kept that a revival could leave stale.
        pulls = self.batch_weight(len(codes)) / (sizes.gather(1, codes.T) + EPSILON)
        moves = (parts - chosen).transpose(0, 1) * pulls[..., None]
        return self.vectors.scatter_add(1, codes.T[..., None].expand_as(moves), moves)


def _initial_vectors(config: BottleneckConfig, width: int) -> Tensor:
    vectors = torch.empty(config.num_codebooks, config.codebook_size, width // config.num_codebooks)
    nn.init.kaiming_uniform_(vectors.flatten(0, 1))
    return vectors


def _revive(vectors: Tensor, sizes: Tensor, parts: Tensor) -> None:
    """Move each codebook's deadest vectors onto random rows of the batch, in place."""
    count = min(len(parts), -(-sizes.shape[1] // CODES_PER_REVIVAL))
    smallest, codes = sizes.topk(count, largest=False)
    mean = sizes.mean(1, keepdim=True)
    dead = smallest < DEAD_BELOW * mean
    rows = parts[torch.rand(len(parts), device=parts.device).topk(count).indices].transpose(0, 1)
    places = codes[..., None].expand_as(rows)
    vectors.scatter_(1, places, torch.where(dead[..., None], rows, vectors.gather(1, places)))
    sizes.scatter_(1, codes, torch.where(dead, mean, smallest))
