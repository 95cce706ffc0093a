"""A GRU over ragged sentences, and the paper's encoder.

On a GPU this is cuDNN's GRU. On a CPU, torch's own spends most of its backward pass on zero-filling and adding
whole-batch gradients at each time step, so the recurrence and its gradient are written out here.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from subtone_learner.blueprint import Vocabulary
from subtone_learner.config import ModelConfig
from subtone_learner.devices import in_float32
from subtone_learner.networks.encoder import Encoded, Encoder
from subtone_learner.networks.ragged import Indices, Layout, Tokens, Vectors


class GruEncoder(Encoder):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        size = config.hidden_size
        self.state_width = self.final_width = 2 * size
        self.num_finals = config.num_layers
        self._closing = vocabulary.closing
        self.words = nn.Embedding(vocabulary.size + 1, size)
        self.gru = RaggedGru(size, size, config.num_layers, config.dropout, bidirectional=True)

    def word_vectors(self) -> Tensor:
        return self.words.weight

    def forward(self, tokens: Tokens) -> Encoded:
        tokens = tokens.wrapped([], self._closing)
        return Encoded(*self.gru(Vectors(self.words(tokens.layout.put(tokens.ids)), tokens.layout)))


class _ByTime:
    """The order in which a GRU visits tokens: by position, and within a position from the longest sentence down."""

    def __init__(self, layout: Layout) -> None:
        self.longest_first = np.argsort(-layout.lengths, kind="stable")
        self.ranks = np.argsort(self.longest_first)
        self.sizes = np.bincount(layout.positions)
        first_of_step = np.cumsum(self.sizes) - self.sizes
        ranks = self.ranks[layout.owners]
        self.places: Indices = first_of_step[layout.positions] + ranks
        self.tokens = np.argsort(self.places)
        self.last: Indices = first_of_step[layout.lengths - 1] + self.ranks
        self.mirrored: Indices = (first_of_step[layout.lengths[layout.owners] - 1 - layout.positions] + ranks)[
            self.tokens
        ]


class RaggedGru(nn.Module):
    def __init__(self, input_width: int, size: int, num_layers: int, dropout: float, bidirectional: bool) -> None:
        super().__init__()
        between_layers = dropout if num_layers > 1 else 0
        self.gru = nn.GRU(input_width, size, num_layers, dropout=between_layers, bidirectional=bidirectional)

    def forward(self, inputs: Vectors, initial: Tensor | None = None) -> tuple[Vectors, Tensor]:
        """The top layer's states, and the final ones: (n, num_layers, directions * size), as is `initial`."""
        layout, gru = inputs.layout, self.gru
        order = _ByTime(layout)
        if initial is None:
            initial = inputs.values.new_zeros(len(layout), gru.num_layers, (1 + gru.bidirectional) * gru.hidden_size)
        initial = layout.take(initial, order.longest_first).view(len(layout), -1, gru.hidden_size).transpose(0, 1)
        run = self.run_by_hand if layout.device.type == "cpu" else self.run_with_torch
        states, finals = run(layout.take(inputs.values, order.tokens), initial.float().contiguous(), order, layout)
        by_layer = finals.transpose(0, 1).reshape(len(layout), gru.num_layers, -1)
        return Vectors(layout.take(states, order.places), layout), by_layer

    def run_with_torch(self, x: Tensor, initial: Tensor, order: _ByTime, layout: Layout) -> tuple[Tensor, Tensor]:
        with in_float32(layout.device):
            states, finals = self.gru(PackedSequence(x.float(), torch.from_numpy(order.sizes)), initial)
        return states.data, finals.index_select(1, layout.put(order.ranks))

    def run_by_hand(self, x: Tensor, initial: Tensor, order: _ByTime, layout: Layout) -> tuple[Tensor, Tensor]:
        def mirror_second(directions: list[Tensor]) -> list[Tensor]:
            return [directions[0], *(layout.take(values, order.mirrored) for values in directions[1:])]

        count = 1 + self.gru.bidirectional
        weights: list[Any] = self.gru.all_weights
        finals = []
        for first in range(0, len(weights), count):
            input_weights, state_weights, input_biases, state_biases = zip(*weights[first : first + count], strict=True)
            x = functional.dropout(x, self.gru.dropout, self.training and first > 0)
            # The backward direction reads each sentence mirrored, so that both advance in one loop.
            gates = torch.stack(list(map(functional.linear, mirror_second([x] * count), input_weights, input_biases)))
            states = _Recurrence.apply(  # type: ignore[no-untyped-call]
                gates, initial[first : first + count], torch.stack(state_weights), torch.stack(state_biases), order
            )
            finals.append(states.index_select(1, layout.put(order.last)))
            x = torch.cat(mirror_second(list(states.unbind())), 1)
        return x, torch.cat(finals)


class _Recurrence(torch.autograd.Function):
    """One layer. Shapes: D directions; input gates (D, T, 3H) and states (D, T, H), in the order of `_ByTime`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, initial: Tensor, weight: Tensor, bias: Tensor, order: _ByTime) -> Tensor:
        size, sizes = initial.shape[2], order.sizes.tolist()
        with in_float32(inputs.device):
            gates = inputs.to(initial.dtype, copy=True)
            reset, update, new = gates.split(size, 2)
            states, recurrent_new = torch.empty_like(new), torch.empty_like(new)
            state, previous, transposed, bias = initial, [], weight.mT.contiguous(), bias[:, None]
            by_step = (
                part.split(sizes, 1) for part in (gates[..., : 2 * size], reset, update, new, recurrent_new, states)
            )
            for both, r, z, n, kept, output in zip(*by_step, strict=True):
                state = state[:, : output.shape[1]]
                previous.append(state)
                recurrent = torch.baddbmm(bias, state, transposed)
                both.add_(recurrent[..., : 2 * size]).sigmoid_()
                n.addcmul_(r, kept.copy_(recurrent[..., 2 * size :])).tanh_()
                state = torch.lerp(n, state, z, out=output)
        ctx.save_for_backward(gates, recurrent_new, torch.cat(previous, 1), weight)
        ctx.sizes, ctx.product_dtype = sizes, inputs.dtype
        return states

    @staticmethod
    def backward(ctx: Any, state_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gates, recurrent_new, previous, weight = ctx.saved_tensors
        reset, update, new = gates.chunk(3, 2)
        # How each state depends on its gates' pre-activations, for all time steps at once.
        by_new = torch.ops.aten.tanh_backward(1 - update, new)
        by_reset = torch.ops.aten.sigmoid_backward(by_new * recurrent_new, reset)
        by_update = torch.ops.aten.sigmoid_backward(previous - new, update)
        recurrent = torch.stack([by_reset, by_update, by_new * reset], 2)

        totals = state_gradients.clone(memory_format=torch.contiguous_format)
        carried = totals[:, :0]
        steps = zip(*(part.split(ctx.sizes, 1) for part in (totals, recurrent, update)), strict=True)
        for total, by_gate, z in reversed(list(steps)):
            total[:, : carried.shape[1]].add_(carried)
            carried = (total * z).baddbmm_(by_gate.mul_(total[:, :, None]).flatten(2), weight)

        recurrent = recurrent.flatten(2)
        gate_gradients = recurrent.to(ctx.product_dtype, copy=True)
        weight_gradient = gate_gradients.mT @ previous.to(ctx.product_dtype)
        gate_gradients.chunk(3, 2)[2].copy_(by_new.mul_(totals))
        return gate_gradients, carried, weight_gradient, recurrent.sum(1), None
