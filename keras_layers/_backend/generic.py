"""What Keras itself can do of a `Framework`, on any backend and on symbolic tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import keras

from tfops._core import shapes
from tfops._core.arrays import Array
from tfops._core.framework import Branch, Framework
from tfops._core.op import Op
from tfops._core.shapes import Size


class OnKeras(Framework):
    """All but `apply`. A subclass turns a pair of integers into a seed that Keras takes."""

    def is_tensor(self, value: Any) -> bool:
        return keras.ops.is_tensor(value) or isinstance(value, keras.Variable)

    def convert(self, name: str, value: Any, dtype_hint: Any = None) -> Array:
        if keras.ops.is_tensor(value):
            return value
        try:
            return keras.ops.convert_to_tensor(value, self.dtype_for(value))
        except (OverflowError, TypeError, ValueError) as error:
            raise TypeError(
                f"`{name}` must be a dense tensor or an array. Received: {name}={value!r:.200}"
            ) from error

    def dtype_for(self, value: Any) -> str | None:
        """Returns the type that `value` is to have as a tensor. None leaves it to Keras."""
        return None

    def dtype_name(self, x: Array) -> str:
        return keras.backend.standardize_dtype(x.dtype)

    def cast(self, x: Array, dtype: str) -> Array:
        return keras.ops.cast(x, dtype)

    def as_indices(self, x: Array) -> Array:
        return keras.ops.cast(x, self.index_dtype())

    def parse_seed(self, seed: Any) -> Any:
        return seed if isinstance(seed, keras.random.SeedGenerator) else super().parse_seed(seed)

    def draws(self, x: Array, shape_for: Callable[[Any], Sequence[Size]], seed: Any) -> Array:
        return keras.random.uniform(tuple(shape_for(tuple(x.shape))), dtype="float32", seed=seed)

    def cond(self, flag: Array, if_true: Branch, if_false: Branch, x: Array) -> Array:
        return keras.ops.cond(flag, lambda: if_true(x), lambda: if_false(x))


class Unsupported(OnKeras):
    """A backend on which a model can be built, but not run."""

    def apply(self, op: Op, *inputs: Array) -> Any:
        raise NotImplementedError(
            "keras_layers runs on the Keras backends 'tensorflow', 'jax' and 'torch'. "
            f"Received: backend={keras.backend.backend()!r}"
        )


class Symbolic(OnKeras):
    """Checks a call on `KerasTensor`s, and gives the shapes and the types of its results."""

    def __init__(self, backend: Framework) -> None:
        self._backend = backend

    def apply(self, op: Op, *inputs: Array) -> Any:
        shape = op.result_shape([shapes.known(x.shape) for x in inputs])
        y = keras.KerasTensor(shape, self.dtype_name(inputs[0]))
        index_dtype = self._backend.index_dtype()
        indices = [keras.KerasTensor(shape, index_dtype) for _ in range(op.result_count - 1)]
        return (y, *indices) if indices else y

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, keras.KerasTensor) or super().is_tensor(value)

    def convert(self, name: str, value: Any, dtype_hint: Any = None) -> Array:
        return value if isinstance(value, keras.KerasTensor) else super().convert(name, value)

    def cast(self, x: Array, dtype: str) -> Array:
        return keras.KerasTensor(x.shape, dtype)

    def as_indices(self, x: Array) -> Array:
        return x

    def symbolic_size(self, value: Any) -> Size | None:
        is_size = isinstance(value, keras.KerasTensor) and keras.backend.is_int_dtype(value.dtype)
        return value if is_size and value.shape == () else None

    def draws(self, x: Array, shape_for: Callable[[Any], Sequence[Size]], seed: Any) -> Array:
        return x  # Nothing looks at them.

    def cond(self, flag: Array, if_true: Branch, if_false: Branch, x: Array) -> Array:
        return if_false(x)
