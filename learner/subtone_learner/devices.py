"""Where the networks run, and how they multiply matrices there."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from subtone_learner.errors import InputError

MIN_BFLOAT16_WIDTH = 128
"""On a CPU, a narrower model loses more time to compiling kernels than they save, and holds them in memory."""


def choose_device(name: str | torch.device | None) -> torch.device:
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"there is no device {name!r}: give auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {name} was asked for, but torch sees {torch.cuda.device_count()} GPUs: use auto or cpu"
        )
    return device


def bfloat16_pays(device: torch.device, width: int) -> bool:
    return has_bfloat16(device) and (device.type == "cuda" or width >= MIN_BFLOAT16_WIDTH)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulating them is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN has fast kernels for the device: an x86 CPU with AVX2 or later."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def keep_freed_memory() -> None:
    """glibc hands a step's large tensors back to the kernel, and the next step then pays a page fault for each page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def return_freed_memory() -> None:
    """Batches differ in size, so over hours they touch ever more of the heap. This gives it back."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def in_float32(device: torch.device) -> torch.autocast:
    """For layers too small to gain from bfloat16, where oneDNN would compile a kernel for each new batch size."""
    return torch.autocast(device.type, enabled=False)


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


def round_up(count: int, multiple: int) -> int:
    """oneDNN compiles and keeps a kernel for each shape in bfloat16, so row counts are rounded to few values."""
    return count + -count % multiple


class RaggedLinear(nn.Linear):
    """For (T, width) inputs whose T differs from batch to batch."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or compute_dtype(input.device) == torch.float32:
            return super().forward(input)
        spare = input.new_zeros(round_up(len(input), 64) - len(input), input.shape[1])
        return super().forward(torch.cat([input, spare]))[: len(input)]


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU torch's own draws a double for each value. Here one draw serves eight, at a rate in 256ths."""
    if not (values.is_cpu and training and rate):
        return nn.functional.dropout(values, rate, training)
    draws = torch.empty(round_up(values.numel(), 8) // 8, dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    dropped = round(rate * 256)
    kept = draws[: values.numel()].view(values.shape).to(values.dtype).ge_(dropped)
    return values * kept.mul_(256 / (256 - dropped))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy that does not make the host wait for the GPU's queue."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
