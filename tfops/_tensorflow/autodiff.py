"""Derivatives of a portable form: the explicit gradients without a kernel, and higher orders."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops._core import shapes
from tfops._core.op import Tensors
from tfops._tensorflow import internals, tensors
from tfops._tensorflow.tensors import Tensor


def backward(forward: Callable[[Tensors], Tensor], dy: Tensor, inputs: Tensors) -> Tensors:
    """Returns the gradients of `forward` at `inputs` for `dy`. They can be differentiated again."""
    inputs = tuple(map(tf.identity, inputs))  # Or the tape would confuse two that are one tensor.
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        y = forward(inputs)
    dy = tensors.require_same_shape("dy", dy, y, shapes.RESULT_SHAPE)
    return tuple(map(_dense, tape.gradient(y, inputs, dy), inputs))


def differentiate_backward(
    forward: Callable[[Tensors], Tensor], dy: Tensor, inputs: Tensors, upstream: Tensors
) -> Tensors:
    """Returns the gradients of `backward(forward, dy, inputs)` for `dy` and for each input."""
    sources = tuple(map(tf.identity, (dy, *inputs)))
    with internals.own_tapes():
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            gradients = backward(forward, sources[0], sources[1:])
        found = tape.gradient(gradients, sources, upstream)
    return tuple(map(_dense, found, sources))


def _dense(gradient: Any, x: Tensor) -> Tensor:
    if gradient is None:
        return tf.zeros_like(x)
    gradient = tf.convert_to_tensor(gradient)
    gradient.set_shape(x.shape)
    return gradient
