"""Keras on PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch

from keras_layers._backend.generic import OnKeras
from tfops._core import replay
from tfops._core.arrays import Array
from tfops._core.framework import DEFINITIONS
from tfops._core.shapes import Size
from tfops._torch import draws, forms, onnx, recompute

_RETYPED_BY_KERAS = (np.uint16, np.uint32, np.uint64)


class OnTorch(OnKeras):
    """Takes eager tensors, and those of PyTorch's tracers."""

    apply = staticmethod(forms.apply)
    onnx_arrays = staticmethod(onnx.current)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return DEFINITIONS[name](self, *args, **kwargs)
        if isinstance(seed := kwargs.get("seed"), keras.random.SeedGenerator):
            # The graph cannot hold the generator, but it can hold the change of its state.
            kwargs = {**kwargs, "seed": None if kwargs.get("training") is False else _step(seed)}
        keywords = {key: _for_graph(value) for key, value in kwargs.items()}
        return _as_one_node(name, *[_for_graph(value) for value in args], **keywords)

    def convert(self, name: str, value: Any, dtype_hint: Any = None) -> Array:
        if isinstance(value, torch.Tensor):
            x = value
        elif isinstance(value, np.ndarray) and value.dtype in _RETYPED_BY_KERAS:
            x = torch.from_numpy(value.copy()).to(keras.ops.zeros(()).device)
        else:
            x = super().convert(name, value, dtype_hint)
        if x.layout is not torch.strided or x.is_nested:
            kind = "a nested tensor" if x.is_nested else f"a tensor of layout {x.layout}"
            raise TypeError(f"`{name}` must be a dense tensor or an array. Received: {kind}")
        return x

    def dtype_for(self, value: Any) -> str | None:
        # Keras would narrow these.
        is_wide = isinstance(value, np.ndarray) and value.dtype in (np.float64, np.int64)
        return value.dtype.name if is_wide else None

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def as_indices(self, x: Array) -> Array:
        return x.long()

    def symbolic_size(self, value: Any) -> Size | None:
        if torch.is_tensor(value) and torch.jit.is_tracing():
            return value if value.ndim == 0 and value.dtype == torch.int64 else None
        return value if isinstance(value, torch.SymInt) else None

    def parse_seed(self, seed: Any) -> Any:
        if isinstance(pair := super().parse_seed(seed), list):
            halves = [torch.as_tensor(half, dtype=torch.int64, device="cpu") for half in pair]
            return torch.stack(halves)
        return pair

    def next_seed(self, seed: Any) -> Array | None:
        if not isinstance(seed, keras.random.SeedGenerator):
            return seed  # A checkpoint restores PyTorch's own state, which serves None.
        return replay.replayed(lambda: _step(seed), recompute.passes())

    def as_in_first_run(self, value: Any) -> Any:
        passes = recompute.passes()
        return replay.replayed(lambda: value, passes) if passes else value

    def draws(self, x: Array, shape_for: Callable[[Any], Sequence[Size]], seed: Any) -> Array:
        return draws.uniform(shape_for(tuple(x.shape)), seed, x.device)


def _step(generator: Any) -> Array:
    """Returns the seed that draws what `keras.random.uniform` would draw from `generator`."""
    # As `generator.next()`, whose NumPy constant Dynamo cannot trace.
    state = generator.state.value
    number = state.sum(0, keepdim=True) % 2**32
    generator.state.assign(state + torch.arange(2, dtype=state.dtype, device=state.device))
    return torch.nn.functional.pad(number, (0, 1))


def _for_graph(value: Any) -> Any:
    """Replaces what a graph cannot hold: a variable, and a setting that Dynamo left free."""
    if isinstance(value, keras.Variable):
        return value.value
    if type(value) is float:
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


@torch.compiler.allow_in_graph
def _as_one_node(name: str, *args: Any, **kwargs: Any) -> Any:
    """Dynamo does not look in here. The compiler behind it runs this, and records the launches."""
    return torch.compiler.disable(DEFINITIONS[name])(FRAMEWORK, *args, **kwargs)


FRAMEWORK = OnTorch()
