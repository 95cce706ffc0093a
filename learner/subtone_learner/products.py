"""A loaded model's matrix products on an x86 CPU, by oneDNN, with the weights laid out once for its kernels.

torch's default library for float32, MKL, leaves AVX-512 unused on AMD processors, and lays weights out at each call.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from subtone_learner.devices import choose_device
from subtone_learner.errors import InputError
from subtone_learner.networks.bert import Projections

_Product = Callable[[Tensor], Tensor]

TYPICAL_TEXT = "What a lovely surprise! I never thought that I would see you again, after 10 years. No? Well, go away."
"""What a network should read first. Changing it changes int8's rounding."""

_USUAL_ROWS = 512
_TINY = 1e-12
_MIDDLE = 128
"""oneDNN's fast kernels take unsigned inputs, so this stands for 0."""


def device_for(name: str | torch.device | None, precision: str) -> torch.device:
    if precision not in _PRODUCTS:
        raise InputError(f"there is no precision {precision!r}: choose from {', '.join(_PRODUCTS)}")
    if precision == "float32":
        return choose_device(name)
    device = choose_device("cpu" if name in (None, "auto") else name)
    if not _has_kernels(device):
        raise InputError(f"int8 needs an x86 CPU with AVX2, which device {device} is not: use float32")
    return device


def speed_up(network: nn.Module, precision: str, device: torch.device) -> None:
    """For inference alone: the network's products no longer follow its weights, nor pass gradients.

    Its next call shows each product the usual range of its inputs.
    """
    if _has_kernels(device):
        for layer in _linear_layers(network):
            layer.forward = _Forward(layer, precision)
        # Having freed a block this large, glibc keeps a batch's memory for the next one, sparing a fault for each page.
        torch.empty(30 << 20, dtype=torch.uint8)


def _linear_layers(network: nn.Module) -> Iterator[nn.Module]:
    for layer in network.children():
        yield from [layer] if type(layer) in (nn.Linear, Projections) else _linear_layers(layer)


def _has_kernels(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class _Forward:
    """Lays the weights out at its first call. That form cannot be copied or pickled, so a copy does so again."""

    def __init__(self, layer: Any, precision: str) -> None:
        self._layer, self._precision = layer, precision
        self._ranges: Tensor | None = None
        self._product: _Product | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._product is None:
            if self._ranges is None:
                self._ranges = inputs.flatten(0, -2).abs().amax(0)
            self._product = _PRODUCTS[self._precision](self._layer.weight, self._layer.bias, self._ranges)
        return self._product(inputs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_product": None}


def _in_float32(weight: Tensor, bias: Tensor | None, _ranges: Tensor) -> _Product:
    packed, linear = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS), torch.ops.mkldnn._linear_pointwise
    return lambda inputs: linear.default(inputs, packed, bias, "none", [], "")


def _in_int8(weight: Tensor, bias: Tensor | None, ranges: Tensor) -> _Product:
    """Each token has a scale of its own, so a text's result owes nothing to the texts beside it.

    A few of a transformer's inputs have far wider `ranges` than the rest, and would leave those few steps. Moving half
    of that spread into the weights, as SmoothQuant does, cuts the error to a third.
    """
    shrink = (weight.abs().amax(0).clamp(_TINY) / ranges.clamp(ranges.median().clamp(_TINY))).sqrt()
    grown = weight / shrink
    steps = _steps(grown, _largest_weight())
    multiply = _integer_product(grown.div_(steps).round_().to(torch.int8), steps[:, 0])
    offset = torch.zeros(len(weight)) if bias is None else bias
    middle = torch.full_like(shrink, _MIDDLE + 0.5)  # The cast rounds down. A scalar would not be vectorised.

    def product(inputs: Tensor) -> Tensor:
        shrunk = inputs * shrink
        step = _steps(shrunk, 127)
        torch.addcmul(middle, shrunk, step.reciprocal(), out=shrunk)
        # The direct cast is not vectorised, and takes four times as long.
        outputs = multiply(shrunk.to(torch.int16).to(torch.uint8))
        return torch.addcmul(offset, outputs, step, out=outputs)

    return product


def _steps(values: Tensor, largest: int) -> Tensor:
    """What 1 stands for in each row."""
    return torch.maximum(values.amax(-1, keepdim=True), values.amin(-1, keepdim=True).neg_()).add_(_TINY).div_(largest)


def _integer_product(weight: Tensor, steps: Tensor) -> _Product:
    packed = torch.ops.onednn.qlinear_prepack(weight, [_USUAL_ROWS, weight.shape[1]])
    zeros, centring = torch.zeros(len(weight), dtype=torch.int64), -_MIDDLE * weight.sum(1) * steps
    linear = torch.ops.onednn.qlinear_pointwise.default
    return lambda inputs: linear(inputs, 1.0, 0, packed, steps, zeros, centring, 1.0, 0, torch.float32, "none", [], "")


@cache
def _largest_weight() -> int:
    """Without VNNI instructions, pairs of products are summed in 16 bits, which overflow unless weights have 7."""
    multiply = _integer_product(torch.full((64, 64), 127, dtype=torch.int8), torch.ones(64))
    is_exact = multiply(torch.full((64, 64), _MIDDLE + 127, dtype=torch.uint8)).eq(64 * 127 * 127).all()
    return 127 if is_exact else 63


_PRODUCTS = {"float32": _in_float32, "int8": _in_int8}
