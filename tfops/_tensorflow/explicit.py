"""The explicit gradients that `tfops.backward` offers."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfops._core import arguments, hints, shapes
from tfops._core.arguments import CHANNELS_LAST
from tfops._core.framework import DEFINITIONS, without_autograph
from tfops._core.op import Op
from tfops._core.shapes import Shape, Size
from tfops._ops.pad import Pad, parse_pad
from tfops._ops.zero_pad import ZeroPad, parse_zero_pad
from tfops._tensorflow import forms, tensors
from tfops._tensorflow.arrays import ARRAYS
from tfops._tensorflow.framework import TENSORFLOW, TensorFlow, parse_input_shape
from tfops._tensorflow.tensors import Tensor, TensorLike

_EITHER_WAY = inspect.Parameter.POSITIONAL_OR_KEYWORD
_DY = inspect.Parameter("dy", _EITHER_WAY, annotation=TensorLike)
_X = inspect.Parameter("x", _EITHER_WAY, annotation=TensorLike)
_INPUT_SHAPE = inspect.Parameter("input_shape", _EITHER_WAY, annotation=Sequence[int | None])
_EXAMPLE_SETTINGS = {
    "stochastic_pool": "2, training=False",
    **dict.fromkeys(("roi_pool", "roi_align"), "[[0.0, 0.0, 3.0, 3.0]], [0], 2"),
}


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


class _BackwardsByShape(TensorFlow):
    """Likewise for a linear op, whose gradient needs only the shape of `x`."""

    def __init__(self, dy: Any, input_shape: Any, data_format: Any) -> None:
        self._data_format, self._given = arguments.layout(data_format), input_shape
        dy = tensors.floats("dy", dy)
        self._dy, self._shape = parse_input_shape(input_shape, dy, data_format, 3, 5)
        self._channels = shapes.channel_axis(len(self._shape), data_format)

    def hollow_x(self) -> Tensor:
        """Returns what stands for `x`: its type, its batch and its sizes, with no channels."""
        shape = list(self._filled_shape())
        shapes.check_result_size(shapes.known(shape), f"input_shape={self._given!r}")
        shape[self._channels] = 0
        return tf.zeros(shape, self._dy.dtype)

    def apply(self, op: Op, *inputs: Tensor) -> Any:
        shape, others = self._filled_shape(), inputs[1:]
        if self._shape[0] is None and not op.inputs[0].batched:
            raise ValueError(
                "The batch of `input_shape` must not be None: use tf.shape. "
                f"{arguments.received('input_shape', self._given)}"
            )
        try:
            result_shape = op.result_shape([shapes.known(shape), *map(_known_shape, others)])
        except ValueError as error:
            raise ValueError(f"{error}, input_shape={self._given!r}") from None
        dy = tensors.with_shape("dy", self._dy, result_shape, shapes.RESULT_SHAPE)
        if not forms.is_native():
            return forms.gradients(op, dy, tf.zeros(shape, dy.dtype), *others)[0]
        # The raw op takes these from dy, so it cannot check them.
        for axis in (0, self._channels) if op.inputs[0].batched else (self._channels,):
            dy = tensors.require_size("dy", dy, axis, shape[axis], shapes.RESULT_SHAPE)
        return op.backward(forms.raw, dy, op.kept(ARRAYS, forms.raw, inputs, ()))[0]

    def _filled_shape(self) -> tuple[Size, ...]:
        of_dy = tensors.sizes(self._dy)
        return tuple(of_dy[i] if size is None else size for i, size in enumerate(self._shape))


def _known_shape(x: Tensor) -> Shape:
    return tuple(x.shape.as_list())


def gradient_of(forward: Callable[..., Any]) -> Callable[..., Tensor]:
    """Returns the gradient of an op's function, which takes `dy` and then the same arguments."""
    definition = DEFINITIONS[forward.__name__]

    def gradient(dy: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return definition(_Backwards(dy), *args, **kwargs)

    return _described(gradient, forward, _X, "The forward call's input.")


def gradient_by_shape_of(forward: Callable[..., Any]) -> Callable[..., Tensor]:
    """Like `gradient_of`, with `input_shape` in place of `x`."""
    definition = DEFINITIONS[forward.__name__]

    def gradient(dy: Tensor, input_shape: Any, *args: Any, **kwargs: Any) -> Tensor:
        framework = _BackwardsByShape(dy, input_shape, kwargs.get("data_format", CHANNELS_LAST))
        return definition(framework, framework.hollow_x(), *args, **kwargs)

    meaning = (
        "The whole shape of `x`, such as `x.shape` or `tf.shape(x)`. A batch or\n"
        "        channels that `dy` shares may be None."
    )
    return _described(gradient, forward, _INPUT_SHAPE, meaning)


def _described(
    gradient: Callable[..., Tensor],
    forward: Callable[..., Any],
    second: inspect.Parameter,
    meaning: str,
) -> Callable[..., Tensor]:
    _, *others = inspect.signature(forward).parameters.values()
    signature = inspect.Signature([_DY, second, *others], return_annotation=Tensor)
    vars(gradient)["__signature__"] = signature
    gradient.__name__ = gradient.__qualname__ = name = forward.__name__
    gradient.__module__ = "tfops.backward"
    given = "x" if second is _X else "x.shape"
    settings = _EXAMPLE_SETTINGS.get(name, "2")
    gradient.__doc__ = (
        f"Returns the gradient of `tfops.{name}` for `x`, in the shape of `x`.\n\n"
        "Args:\n"
        "    dy: The gradient for the forward result, in its shape and type.\n"
        f"    {second.name}: {meaning}\n\n"
        "The other arguments are those of the forward call.\n\n"
        "Example:\n"
        "    >>> x = tf.ones((1, 4, 4, 3))\n"
        f"    >>> dy = tf.ones_like(tfops.{name}(x, {settings}))\n"
        f"    >>> tfops.backward.{name}(dy, {given}, {settings}).shape\n"
        "    TensorShape([1, 4, 4, 3])"
    )
    return without_autograph(gradient)


# The shape of `dy` tells these two that of `x`.


@without_autograph
def zero_pad(
    dy: TensorLike, padding: hints.Padding, *, data_format: str = "channels_last"
) -> Tensor:
    """Returns the gradient of `tfops.zero_pad`, which is `dy` without its border.

    The other arguments are those of `tfops.zero_pad`.

    Example:
        >>> np.ravel(tfops.backward.zero_pad([[[1.0], [2.0], [3.0]]], 1)).tolist()
        [2.0]
    """
    dy, spatial_rank = TENSORFLOW.images("dy", dy, padding)
    return _unpad(parse_zero_pad(spatial_rank, padding, data_format), dy, padding)


@without_autograph
def pad(
    dy: TensorLike,
    padding: hints.Padding,
    mode: str = "constant",
    value: float = 0.0,
    *,
    data_format: str = "channels_last",
) -> Tensor:
    """Returns the gradient of `tfops.pad`: for each cell, the sum of `dy` over its copies.

    The other arguments are those of `tfops.pad`.

    Example:
        >>> np.ravel(tfops.backward.pad([[[1.0], [2.0], [3.0]]], 1, "replicate")).tolist()
        [6.0]
    """
    dy, spatial_rank = TENSORFLOW.images("dy", dy, padding)
    op = parse_pad(spatial_rank, padding, mode, value, dy.dtype.name, data_format)
    return _unpad(op, dy, padding)


def _unpad(op: Pad | ZeroPad, dy: Tensor, padding: Any) -> Tensor:
    problem = f"`dy` is smaller than its padding. Received: padding={padding!r}, dy of shape"
    shape, native = list(tensors.sizes(dy)), forms.is_native()
    for dim, pair in zip(shapes.spatial_axes(op.rank, op.data_format), op.pairs, strict=True):
        border = sum(max(amount, 0) for amount in pair)
        if shapes.is_static(shape[dim]):
            if shape[dim] < border:
                raise ValueError(f"{problem} {_known_shape(dy)}")
        elif not native:
            fits = tf.shape(dy, tf.int64)[dim] >= border
            dy = ARRAYS.require_fit(dy, fits, "dy_is_too_small", problem)
            shape[dim] = tf.shape(dy)[dim]
        shape[dim] = shape[dim] - pair[0] - pair[1]
    op.result_shape([shapes.known(shape)])
    shapes.check_result_size(shapes.known(shape), f"dy of shape {dy.shape}, padding={padding!r}")
    if native:
        return op.backward(forms.raw, dy, ())[0]
    return forms.gradients(op, dy, tf.zeros(shape, dy.dtype))[0]
