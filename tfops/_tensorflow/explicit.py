"""The explicit gradients that `tfops.backward` offers."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops._core import arguments, shapes, windows
from tfops._core.framework import DEFINITIONS, dressed_as, without_autograph
from tfops._core.op import Op
from tfops._ops.avg_pool import AvgPool
from tfops._ops.zero_pad import parse_zero_pad
from tfops._tensorflow import forms, tensors
from tfops._tensorflow.arrays import ARRAYS
from tfops._tensorflow.framework import TENSORFLOW, TensorFlow, parse_input_shape
from tfops._tensorflow.tensors import Tensor

_DY = inspect.Parameter("dy", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Tensor)


class _Backwards(TensorFlow):
    """Makes an op's function return its gradient for `dy`, in place of its result."""

    def __init__(self, dy: Any) -> None:
        self._dy = dy

    def apply(self, op: Op, *inputs: Tensor) -> Any:
        found = forms.gradients(op, self._dy, *inputs)
        return found[0] if len(found) == 1 else found

    def next_seed(self, seed: Any) -> Tensor:
        if seed is None:
            raise ValueError(
                "With `training`, `seed` must be that of the forward call. Received: seed=None"
            )
        return seed


def gradient_of(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the gradient of an op's function, which takes `dy` and then the same arguments."""
    name = forward.__name__
    definition = DEFINITIONS[name]

    def gradient(dy: Tensor, *args: Any, **kwargs: Any) -> Any:
        return definition(_Backwards(dy), *args, **kwargs)

    dressed_as(definition, gradient, first=[_DY])
    gradient.__module__ = "tfops.backward"
    gradient.__doc__ = (
        f"Returns the gradient of `tfops.{name}` at `x`, given `dy` for its result.\n\n"
        "The other arguments are those of the forward call."
    )
    return gradient


# These two take no `x`.


@without_autograph
def avg_pool(
    dy: Tensor,
    input_shape: Any,
    pool_size: Any,
    strides: Any = None,
    padding: Any = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    data_format: str = "channels_last",
) -> Tensor:
    """Returns the gradient of `tfops.avg_pool`, given `dy` for its result.

    `input_shape` is the whole shape of the forward input, such as `x.shape` or `tf.shape(x)`. Its
    batch and channels may be None. The other arguments are those of `tfops.avg_pool`.
    """
    dy = tensors.floats("dy", dy)
    dy, shape = parse_input_shape(input_shape, dy, arguments.layout(data_format), 3, 5)
    window = windows.parse_window(
        len(shape) - 2, pool_size, strides, padding, ceil_mode, data_format
    )
    op = AvgPool(window, arguments.flag("count_include_pad", count_include_pad))
    channels = shapes.channel_axis(window.rank, data_format)
    of_dy = tensors.sizes(dy)
    shape = tuple(of_dy[axis] if size is None else size for axis, size in enumerate(shape))
    known = shapes.known(shape)
    shapes.check_result_size(known, f"input_shape={input_shape!r}")
    result_shape = windows.pooled_shape(window, known, "input_shape")
    dy = tensors.with_shape("dy", dy, result_shape, shapes.RESULT_SHAPE)
    if not forms.is_native():
        return forms.gradients(op, dy, tf.zeros(shape, dy.dtype))[0]
    for axis in (0, channels):  # The raw op takes these two from dy, so it cannot check them.
        dy = tensors.require_size("dy", dy, axis, shape[axis], shapes.RESULT_SHAPE)
    extent = tensors.extent(shapes.spatial_sizes(shape, data_format))
    return op.backward(forms.raw, dy, (extent,))[0]


@without_autograph
def zero_pad(dy: Tensor, padding: Any, *, data_format: str = "channels_last") -> Tensor:
    """Returns the gradient of `tfops.zero_pad`, which is `dy` without its border.

    The other arguments are those of `tfops.zero_pad`.
    """
    dy, spatial_rank = TENSORFLOW.images("dy", dy, padding)
    op, shape = parse_zero_pad(spatial_rank, padding, data_format), tuple(dy.shape.as_list())
    problem = f"`dy` is smaller than its padding. Received: padding={padding!r}, dy of shape"
    borders = dict(zip(shapes.spatial_axes(op.rank, data_format), op.pairs, strict=True))
    if any(shape[dim] is not None and shape[dim] < sum(pair) for dim, pair in borders.items()):
        raise ValueError(f"{problem} {shape}")
    if forms.is_native():
        return op.backward(forms.raw, dy, ())[0]
    for dim, pair in borders.items():
        if shape[dim] is None:
            fits = tf.shape(dy, tf.int64)[dim] >= sum(pair)
            dy = ARRAYS.require_fit(dy, fits, "dy_is_too_small", problem)
    for dim, (before, after) in borders.items():
        dy = ARRAYS.slice(dy, dim, before, -after or None)
    return dy
