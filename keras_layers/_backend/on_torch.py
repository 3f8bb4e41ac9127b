"""Keras on PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch

from keras_layers._backend.generic import OnKeras
from tfops._core import replay
from tfops._core.arrays import Array
from tfops._core.shapes import Size
from tfops._torch import forms, recompute


class _OnTorch(OnKeras):
    apply = staticmethod(forms.apply)

    def dtype_for(self, value: Any) -> str | None:
        # Keras would narrow it.
        return "float64" if isinstance(value, np.ndarray) and value.dtype == np.float64 else None

    def symbolic_size(self, value: Any) -> Size | None:
        if torch.is_tensor(value) and torch.jit.is_tracing():
            return value if value.ndim == 0 and value.dtype == torch.int64 else None
        return value if isinstance(value, torch.SymInt) else None

    def next_seed(self, seed: Any) -> Any:
        is_stateful = seed is None or isinstance(seed, keras.random.SeedGenerator)
        if not (is_stateful and (passes := recompute.passes())):
            return seed
        # Keras seeds PyTorch with this sum, so a block draws what it would without a checkpoint.
        return replay.replayed(
            lambda: int((seed or keras.random.SeedGenerator()).next().sum()), passes
        )

    def draws(self, x: Array, shape_for: Callable[[Any], Sequence[Size]], seed: Any) -> Array:
        if seed is not None and not isinstance(seed, int | keras.random.SeedGenerator):
            # Keras seeds PyTorch with one integer, which must tell (1, 2) from (2, 1).
            halves = [int(half) % 2**64 for half in seed]
            seed = int(np.random.SeedSequence(halves).generate_state(1)[0] >> 1)
        return super().draws(x, shape_for, seed)


FRAMEWORK = _OnTorch()
