"""How the ops' functions take their arguments on TensorFlow."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfops._core import arguments, replay, shapes
from tfops._core.framework import Branch, Framework
from tfops._core.shapes import Size
from tfops._tensorflow import forms, internals, recompute, tensors
from tfops._tensorflow.tensors import Tensor


class TensorFlow(Framework):
    """Takes eager tensors, and those of a graph, which may not know even their rank."""

    apply = staticmethod(forms.apply)
    convert = staticmethod(tensors.convert)
    floats = staticmethod(tensors.floats)
    known_shape = staticmethod(tensors.static_shape)
    with_rank = staticmethod(tensors.with_rank)
    is_tensor = staticmethod(tf.is_tensor)

    def cond(self, flag: Tensor, if_true: Branch, if_false: Branch, x: Tensor) -> Tensor:
        if x.shape.is_fully_defined() or not internals.is_for_xla():
            return tf.cond(flag, lambda: if_true(x), lambda: if_false(x))
        # On a GPU, XLA cannot compile the gradient of a branch that keeps tensors of unknown size.
        # So both run, and the one that is not wanted gets zeros, which also stops its gradient.
        zeros = tf.zeros_like(x)
        return tf.where(flag, if_true(tf.where(flag, x, zeros)), if_false(tf.where(flag, zeros, x)))

    def dtype_name(self, x: Tensor) -> str:
        return x.dtype.name

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return tf.cast(x, dtype)

    def as_indices(self, x: Tensor) -> Tensor:
        return x if x.dtype == tf.int64 else tf.cast(x, tf.int64)

    def is_on_host(self, value: Any) -> bool:
        return not tf.is_tensor(value) and tf.executing_eagerly()

    def as_list(self, value: Any) -> list[Any] | None:
        if tf.is_symbolic_tensor(value) and value.shape.rank == 1 and value.shape[0] is not None:
            return tf.unstack(value)
        return arguments.as_list(value)

    def symbolic_size(self, value: Any) -> Size | None:
        if not (tf.is_symbolic_tensor(value) and value.dtype.is_integer and value.shape.rank == 0):
            return None
        if value.dtype == tf.int32:
            return value
        # A plain cast could wrap round to a valid size.
        return tf.cast(tf.clip_by_value(tf.cast(value, tf.int64), -1, tf.int32.max), tf.int32)

    def parse_seed(self, seed: Any) -> Tensor | None:
        if (pair := super().parse_seed(seed)) is None:
            return None
        if isinstance(pair, list):
            halves = [tf.cast(half, tf.int64) if tf.is_tensor(half) else half for half in pair]
            return tf.convert_to_tensor(halves, tf.int64)
        return tf.cast(pair, tf.int64)

    def next_seed(self, seed: Any) -> Tensor | None:
        if seed is None and (passes := recompute.passes()):
            return replay.replayed(lambda: tf.random.uniform([2], 0, 2**62, tf.int64), passes)
        return seed

    def draws(self, x: Tensor, shape_for: Callable[[Any], Sequence[Size]], seed: Any) -> Tensor:
        shape = shape_for(tensors.sizes(x))
        if seed is None:
            return tf.random.uniform(shape)
        if tf.executing_eagerly():
            # The same numbers from one op in place of twenty. Under XLA it would draw others.
            return tf.raw_ops.StatelessRandomUniform(shape=tf.constant(shape, tf.int64), seed=seed)
        # XLA makes the same random bits, but floats of the high ones, not of the low ones.
        one, two = 0x3F800000, 0x40000000
        bits = tf.random.stateless_uniform(shape, seed, one, two, tf.int32, alg="philox")
        return tf.bitcast(bits, tf.float32)


TENSORFLOW = TensorFlow()


def parse_input_shape(
    input_shape: Any, dy: Tensor, data_format: str, lowest_rank: int, highest_rank: int
) -> tuple[Tensor, tuple[Size, ...]]:
    """Returns `dy` and `input_shape`, of one rank. Only the batch and the channels may be None."""
    shape = tuple(TENSORFLOW.parse_sizes("input_shape", input_shape, allow_none=True))
    got = arguments.received("input_shape", input_shape)
    if not lowest_rank <= len(shape) <= highest_rank:
        ranks = " or ".join(map(str, range(lowest_rank, highest_rank + 1)))
        raise ValueError(
            f"`input_shape` must have {ranks} sizes, the batch and the channels included. {got}"
        )
    if any(size is None for size in shapes.spatial_sizes(shape, data_format)):
        raise ValueError(
            f"The spatial sizes of `input_shape` must not be None: use tf.shape. {got}"
        )
    if dy.shape.rank is None:
        dy = tensors.with_rank("dy", dy, len(shape))
    if dy.shape.rank != len(shape):
        raise ValueError(f"`dy` must have the rank of `input_shape`. {got}, dy of shape {dy.shape}")
    return dy, shape
