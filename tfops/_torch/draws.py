"""Uniform draws that depend on a seed alone, also under `torch.compile` and `vmap`."""

from collections.abc import Sequence

import numpy as np
import torch

from tfops._core.arrays import Array
from tfops._core.shapes import Size
from tfops._torch import forms

_NAME = "tfops::uniform"

# A compiler cannot trace a `torch.Generator`, and a CUDA graph would repeat one seed.
torch.library.define(
    _NAME,
    "(Tensor seed, SymInt[] shape, Device device) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe),
)


def uniform(shape: Sequence[Size], seed: Array | None, device: torch.device) -> Array:
    """Returns float32 numbers in [0, 1). `seed` holds two integers; None is PyTorch's own state."""
    if seed is None or device.type == "meta" or torch.compiler.is_exporting():
        return torch.rand(shape, dtype=torch.float32, device=device)
    return (_draw if forms.is_exporting() else torch.ops.tfops.uniform)(seed, shape, device)


def _draw(seed: Array, shape: Sequence[int], device: torch.device) -> Array:
    number, other = (half % 2**64 for half in seed.tolist())
    # The CPU's generator takes 32 bits, and `(n, 0)` draws what Keras does from the seed `n`.
    if other or number >= 2**32:
        words = np.array([number, other], np.uint64).view(np.uint32)
        number = int(np.random.SeedSequence(words).generate_state(1)[0])
    generator = torch.Generator(device).manual_seed(number)
    return torch.rand(shape, generator=generator, dtype=torch.float32, device=device)


torch.library.impl(_NAME, "default", _draw)


@torch.library.register_fake(_NAME)
def _fake(_: Array, shape: Sequence[Size], device: torch.device) -> Array:
    return torch.empty(shape, dtype=torch.float32, device=device)
