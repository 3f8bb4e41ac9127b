"""The gradient of a convolution with respect to its input, on TensorFlow's own kernel."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfops._core import arguments, hints, shapes, windows
from tfops._core.arguments import CHANNELS_FIRST, CHANNELS_LAST
from tfops._core.framework import without_autograph
from tfops._core.shapes import Size
from tfops._core.windows import Axis, Window
from tfops._tensorflow import tensors
from tfops._tensorflow.arrays import ARRAYS
from tfops._tensorflow.framework import parse_input_shape
from tfops._tensorflow.tensors import Tensor, TensorLike


@without_autograph
def conv_data(
    dy: TensorLike,
    filters: TensorLike,
    input_shape: Sequence[int | None] | Tensor,
    strides: hints.Lengths = 1,
    padding: hints.WindowPadding = 0,
    *,
    flip_filters: bool = False,
    data_format: str = "channels_last",
) -> Tensor:
    """Returns the gradient of a 2-D convolution with respect to its input.

    Args:
        dy: The gradient for the result of the convolution, of rank 4.
        filters: A tensor of shape `(height, width, in, out)`, in the type of `dy`.
        input_shape: The whole shape of the forward input, which a stride can leave open. Its batch
            and channels may be None.
        strides: An integer, or one per spatial axis.
        padding: `"valid"`, `"same"`, an integer, one per axis, or a `(before, after)` pair per
            axis.
        flip_filters: False for TensorFlow's cross-correlation, and True for a true convolution,
            as in Minerva.
        data_format: `"channels_last"` or `"channels_first"`, for `dy` and `input_shape`.

    Returns:
        A tensor of shape `input_shape`, in the type of `dy`.

    Example:
        >>> dy, filters = tf.ones((1, 2, 2, 8)), tf.ones((3, 3, 4, 8))
        >>> tfops.backward.conv_data(dy, filters, (1, 6, 6, 4), strides=2).shape
        TensorShape([1, 6, 6, 4])
    """
    arguments.layout(data_format)
    flip_filters = arguments.flag("flip_filters", flip_filters)
    steps = windows.parse_lengths("strides", strides, 2)
    pairs, same = windows.parse_window_padding(padding, 2)
    dy = tensors.floats("dy", dy)
    filters = _parse_filters(filters, dy)
    dy, shape = parse_input_shape(input_shape, dy, data_format, 4, 4)
    *lengths, inputs, outputs = tensors.sizes(filters)
    batch = tensors.sizes(dy)[0] if shape[0] is None else shape[0]
    sizes = shapes.spatial_sizes(shape, data_format)
    if (channels := shape[shapes.channel_axis(4, data_format)]) is not None:
        meaning = "the channels of `input_shape` as its inputs"
        filters = tensors.require_shape("filters", filters, (*lengths, channels, outputs), meaning)
    result_shape = (batch, *sizes, inputs)
    shapes.check_result_size(shapes.known(result_shape), f"input_shape={input_shape!r}")

    axes = (Axis(k, step, *pair, same) for k, step, pair in zip(lengths, steps, pairs, strict=True))
    _, *counts, _ = Window(tuple(axes), CHANNELS_LAST).pooled_sizes(result_shape)
    if any(shapes.is_static(n) and n < 1 for n in (*counts, *sizes)):
        raise ValueError(
            "`filters` must fit the padded `input_shape`, whose spatial sizes must be at least 1. "
            f"Received: filters of shape {filters.shape}, input_shape={input_shape!r}, "
            f"padding={padding!r}"
        )
    expected = shapes.with_spatial_sizes((batch, outputs), counts, data_format)
    dy = tensors.require_shape("dy", dy, expected, "the shape of the convolution's result")

    # TensorFlow's CPU kernel takes channels last only.
    wide = ARRAYS.widen(tf.transpose(dy, [0, 2, 3, 1]) if data_format == CHANNELS_FIRST else dy)
    filters = ARRAYS.widen(tf.reverse(filters, [0, 1]) if flip_filters else filters)
    dx = _backprop_input(wide, filters, result_shape, steps, "SAME" if same else pairs)
    return tf.cast(
        tf.transpose(dx, [0, 3, 1, 2]) if data_format == CHANNELS_FIRST else dx, dy.dtype
    )


def _parse_filters(filters: Any, dy: Tensor) -> Tensor:
    filters = tensors.floats_like("filters", filters, "dy", dy)
    if filters.shape.rank is None:
        return tensors.with_rank("filters", filters, 4)
    if filters.shape.rank != 4 or 0 in filters.shape.as_list()[:2]:
        raise ValueError(
            "`filters` must have shape (height, width, in, out), with a height and a width of at "
            f"least 1. Received: filters of shape {filters.shape}"
        )
    return filters


def _backprop_input(
    dy: Tensor, filters: Tensor, shape: tuple[Size, ...], steps: tuple[int, ...], padding: Any
) -> Tensor:
    if 0 in (*dy.shape.as_list(), *filters.shape.as_list()):
        return tf.zeros(shape, dy.dtype)
    explicit = [] if padding == "SAME" else [0, 0, *padding[0], *padding[1], 0, 0]
    dx = tf.raw_ops.Conv2DBackpropInput(
        input_sizes=shape,
        filter=filters,
        out_backprop=dy,
        strides=[1, *steps, 1],
        padding="EXPLICIT" if any(explicit) else "VALID" if explicit else "SAME",
        explicit_paddings=explicit if any(explicit) else [],
    )
    dx.set_shape(shapes.known(shape))
    return dx
