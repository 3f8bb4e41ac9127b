"""Stochastic pooling and its derivatives."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops import _arguments, _autodiff, _internals, _kernels, _pooling, _shapes, _tensors
from tfops._tensors import Tensor
from tfops._twins import stochastic as twin
from tfops._twins.tensorflow_arrays import TENSORFLOW
from tfops._window import Window


@_internals.without_autograph
def stochastic_pool(
    x: Tensor,
    pool_size: Any,
    strides: Any = None,
    padding: Any = 0,
    *,
    ceil_mode: bool = False,
    training: bool | Tensor,
    seed: Any = None,
    data_format: str = "channels_last",
) -> Tensor:
    """Stochastic pooling (Zeiler and Fergus, 2013), with the weights `w = max(x, 0)`.

    A window with no positive value gives 0 and passes no gradient. NaN gives NaN.

    Args:
        x: A float tensor with 1 to 3 spatial axes.
        pool_size: The window: an integer, or one per spatial axis.
        strides: The step between windows, likewise. None means `pool_size`.
        padding: `"valid"`, `"same"`, an integer, one per axis, or a `(before, after)` pair per
            axis. In 1-D a flat pair means `(before, after)`. Smaller than the window.
        ceil_mode: Whether to keep a last, partial window, unless it starts past the input.
        training: True picks one cell of each window with probability `w / sum(w)`. False gives
            `sum(w²) / sum(w)`. It may be a scalar bool tensor.
        seed: A pair of integers, as for TensorFlow's stateless random ops: one seed gives one
            result. None draws anew at each call, following `tf.random.set_seed`.
        data_format: `"channels_last"` or `"channels_first"`.

    Returns:
        The pooled tensor, in the type of `x`.
    """
    x, window, _ = _pooling.parse(x, pool_size, strides, padding, ceil_mode, data_format)
    seed = _parse_seed(seed)
    return _by_phase(training, lambda: _sample(x, window, seed), lambda: _weighted_mean(x, window))


@_internals.without_autograph
def stochastic_pool_backward(
    dy: Tensor,
    x: Tensor,
    pool_size: Any,
    strides: Any = None,
    padding: Any = 0,
    *,
    ceil_mode: bool = False,
    training: bool | Tensor,
    seed: Any = None,
    data_format: str = "channels_last",
) -> Tensor:
    """Returns the gradient of `tfops.stochastic_pool` at `x`, given `dy` for its result.

    The other arguments are those of `tfops.stochastic_pool`. Training needs the forward call's
    `seed`, from which it makes the same picks.
    """
    x, window, result_shape = _pooling.parse(x, pool_size, strides, padding, ceil_mode, data_format)
    dy = _pooling.parse_gradient(dy, x, result_shape)
    seed = _parse_seed(seed)
    ops = _kernels.native_ops()

    def of_sample() -> Tensor:
        if seed is None:
            raise ValueError(
                "With `training`, `seed` must be that of the forward call. Received: seed=None"
            )
        if ops is None:
            return _autodiff.backward(lambda x: _sample(x, window, seed), dy, x)
        draws = _draws(x, window, seed)
        _, offsets = _pooling.run_with_offsets(ops, ops.tfops_stochastic_pool, window, x, draws)
        extent = _pooling.extent_of(x, window)
        return ops.tfops_pool_grad_from_offsets(dy, offsets, extent, **window.attributes)

    def of_weighted_mean() -> Tensor:
        if ops is None:
            return _autodiff.backward(functools.partial(_inference_twin, window=window), dy, x)
        return ops.tfops_stochastic_pool_inference_grad(dy, x, **window.attributes)

    return _by_phase(training, of_sample, of_weighted_mean)


def _by_phase(
    training: Any, in_training: Callable[[], Tensor], in_inference: Callable[[], Tensor]
) -> Tensor:
    if tf.is_tensor(training):
        training = tf.convert_to_tensor(training)
        if training.dtype != tf.bool or not training.shape.is_compatible_with(()):
            raise TypeError(
                f"`training` must be True or False. {_arguments.received('training', training)}"
            )
        return tf.cond(training, in_training, in_inference)
    return in_training() if _arguments.flag("training", training) else in_inference()


def _parse_seed(seed: Any) -> Tensor | None:
    if seed is None:
        return None
    problem = "`seed` must be a pair of 64-bit integers, or None."
    if tf.is_tensor(seed):
        pair = tf.convert_to_tensor(seed)
        if not pair.dtype.is_integer:
            raise TypeError(f"{problem} {_arguments.received('seed', seed)}")
        if not pair.shape.is_compatible_with([2]):
            raise ValueError(f"{problem} {_arguments.received('seed', seed)}")
        return tf.cast(pair, tf.int64)
    items = _arguments.as_list(seed)
    if items is None or len(items) != 2:
        raise ValueError(f"{problem} {_arguments.received('seed', seed)}")
    halves = []
    for item in items:
        if tf.is_symbolic_tensor(item) and item.dtype.is_integer and item.shape.rank == 0:
            halves.append(tf.cast(item, tf.int64))
        elif (number := _arguments.as_integer(item)) is None:
            raise TypeError(f"{problem} {_arguments.received('seed', seed)}")
        elif not tf.int64.min <= number <= tf.int64.max:
            raise ValueError(f"{problem} {_arguments.received('seed', seed)}")
        else:
            halves.append(number)
    return tf.convert_to_tensor(halves, tf.int64)


def _draws(x: Tensor, window: Window, seed: Tensor | None) -> Tensor:
    """Returns numbers in [0, 1) or in [1, 2), whose fractions are the uniform draws."""
    # Where no window fits, the op that takes the draws is the one to say so.
    shape = [_shapes.not_negative(size) for size in window.pooled_sizes(_tensors.sizes(x))]
    if seed is None:
        return tf.random.uniform(shape)
    if tf.executing_eagerly():
        # The same numbers from one op in place of twenty. Under XLA it would draw others.
        return tf.raw_ops.StatelessRandomUniform(shape=tf.constant(shape, tf.int64), seed=seed)
    # XLA makes the same random bits, but floats of the high ones where TensorFlow takes the low.
    one, two = 0x3F800000, 0x40000000
    bits = tf.random.stateless_uniform(shape, seed, one, two, tf.int32, alg="philox")
    return tf.bitcast(bits, tf.float32)


def _sample(x: Tensor, window: Window, seed: Tensor | None) -> Tensor:
    draws = _draws(x, window, seed)
    ops = _kernels.native_ops()
    if ops is None:
        uniform = draws - tf.floor(draws)
        return _pooling.run_twin(lambda x: twin.sample(TENSORFLOW, x, uniform, window), x, window)
    return _pooling.run_with_offsets(ops, ops.tfops_stochastic_pool, window, x, draws)[0]


def _weighted_mean(x: Tensor, window: Window) -> Tensor:
    ops = _kernels.native_ops()
    if ops is None:
        return _inference_twin(x, window)
    return _internals.run_lean(
        ops.tfops_stochastic_pool_inference,
        x,
        window.attributes,
        lambda dy: ops.tfops_stochastic_pool_inference_grad(dy, x, **window.attributes),
    )


def _inference_twin(x: Tensor, window: Window) -> Tensor:
    return _pooling.run_twin(lambda x: twin.weighted_mean(TENSORFLOW, x, window), x, window)


@tf.RegisterGradient("TfopsStochasticPool")
def _gradient(op: Any, dy: Tensor, _: Any) -> tuple[Tensor, None]:
    return _pooling.gradient_from_offsets(op, dy, op.outputs[1]), None


@tf.RegisterGradient("TfopsStochasticPoolInference")
def _inference_gradient(op: Any, dy: Tensor) -> Tensor:
    return _kernels.registered_ops().tfops_stochastic_pool_inference_grad(
        dy, op.inputs[0], **_pooling.window_of(op).attributes
    )


@tf.RegisterGradient("TfopsStochasticPoolInferenceGrad")
def _second_inference_gradient(op: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
    dy, x = op.inputs
    forward = functools.partial(_inference_twin, window=_pooling.window_of(op))
    return _autodiff.differentiate_backward(forward, dy, x, upstream)


_internals.register_vectorized(
    "TfopsStochasticPool", "TfopsStochasticPoolInference", "TfopsStochasticPoolInferenceGrad"
)
