"""Minerva's activations and softmax, on TensorFlow's own kernels."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops._core import arguments
from tfops._core.arguments import CHANNELS_FIRST
from tfops._core.framework import without_autograph
from tfops._tensorflow import tensors
from tfops._tensorflow.arrays import ARRAYS
from tfops._tensorflow.tensors import Tensor, TensorLike

_ACTIVATIONS = {"sigmoid": tf.sigmoid, "relu": tf.nn.relu, "tanh": tf.tanh}
_MODES = ("channel", "instance")


@without_autograph
def activation(x: TensorLike, kind: str, *, data_format: str = "channels_last") -> Tensor:
    """Applies an activation to each element.

    Args:
        x: A float tensor of any shape.
        kind: `"sigmoid"`, `"relu"` or `"tanh"`.
        data_format: `"channels_last"` or `"channels_first"`, which give the same result.

    Returns:
        A tensor of the shape and type of `x`.

    Example:
        >>> np.ravel(tfops.activation([-1.0, 2.0], "relu")).tolist()
        [0.0, 2.0]
    """
    arguments.layout(data_format)
    function = _ACTIVATIONS[arguments.choice("kind", kind, _ACTIVATIONS)]
    x = tensors.floats("x", x)
    return function(x) if kind == "relu" else _in_wide_type(function, x)


@without_autograph
def activation_backward(
    dy: TensorLike, y: TensorLike, kind: str, *, data_format: str = "channels_last"
) -> Tensor:
    """Returns the gradient of `tfops.activation`, from its result `y` and `dy` for that result.

    The other arguments are those of `tfops.activation`.

    Example:
        >>> np.ravel(tfops.backward.activation([5.0, 5.0], [0.0, 2.0], "relu")).tolist()
        [0.0, 5.0]
    """
    arguments.layout(data_format)
    arguments.choice("kind", kind, _ACTIVATIONS)
    dy, y = _matching(dy, tensors.floats("y", y))
    if kind == "relu":
        return ARRAYS.where(y > 0, dy, 0)
    gradient = tf.raw_ops.SigmoidGrad if kind == "sigmoid" else tf.raw_ops.TanhGrad
    return _in_wide_type(lambda dy, y: gradient(y=y, dy=dy), dy, y)


@without_autograph
def softmax(x: TensorLike, mode: str = "channel", *, data_format: str = "channels_last") -> Tensor:
    """Returns `exp(x) / sum(exp(x))`.

    Args:
        x: A float tensor of rank 2 or more.
        mode: `"channel"` sums over the channels, and `"instance"` over all but the batch axis.
        data_format: `"channels_last"` or `"channels_first"`.

    Returns:
        A tensor of the shape and type of `x`.

    Example:
        >>> np.ravel(tfops.softmax([[3.0, 3.0]])).tolist()
        [0.5, 0.5]
    """
    arguments.choice("mode", mode, _MODES)
    channels_first = arguments.layout(data_format) == CHANNELS_FIRST
    x = _with_channels("x", x)

    def normalize(x: Tensor) -> Tensor:
        if mode == "channel" and not channels_first:
            return tf.nn.softmax(x)
        if mode == "channel" and x.shape.rank is not None:
            return tf.nn.softmax(x, axis=1)
        shape = tf.shape(x)
        if mode == "channel":
            rows = tensors.as_rank_3("x", x, channels_first=True)
        else:
            rows = tf.reshape(x, [shape[0], tf.reduce_prod(shape[1:])])
        y = tf.reshape(tf.nn.softmax(rows, axis=1), shape)
        y.set_shape(x.shape)
        return y

    return _in_wide_type(normalize, x)


@without_autograph
def softmax_backward(
    dy: TensorLike,
    y: TensorLike,
    mode: str = "channel",
    *,
    data_format: str = "channels_last",
) -> Tensor:
    """Returns the gradient of `tfops.softmax`, from its result `y` and `dy` for that result.

    The other arguments are those of `tfops.softmax`.

    Example:
        >>> np.ravel(tfops.backward.softmax([[1.0, 0.0]], [[0.5, 0.5]])).tolist()
        [0.25, -0.25]
    """
    arguments.choice("mode", mode, _MODES)
    channels_first = arguments.layout(data_format) == CHANNELS_FIRST
    dy, y = _matching(dy, _with_channels("y", y))
    axes: Any
    if mode == "channel":
        axes = 1 if channels_first else -1
    else:
        axes = tf.range(1, tf.rank(y)) if y.shape.rank is None else list(range(1, y.shape.rank))
    return _in_wide_type(lambda dy, y: (dy - tf.reduce_sum(dy * y, axes, keepdims=True)) * y, dy, y)


def _in_wide_type(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    return tf.cast(function(*map(ARRAYS.widen, inputs)), inputs[0].dtype)


def _with_channels(name: str, x: Any) -> Tensor:
    x = tensors.floats(name, x)
    problem = f"`{name}` must have rank 2 or more. Received: {name} of shape"
    if x.shape.rank is None:
        return tensors.require_of_sizes(x, tf.rank(x) >= 2, "rank_under_2", problem, tf.shape(x))
    if x.shape.rank < 2:
        raise ValueError(f"{problem} {x.shape}")
    return x


def _matching(dy: Any, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `dy` and `y`, which have one type and shape: they must not broadcast."""
    dy = tensors.floats_like("dy", dy, "y", y)
    return tensors.require_same_shape("dy", dy, y, "the shape of `y`"), y
