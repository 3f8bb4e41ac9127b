"""Layers that scale and shift."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_layers.caffe.layers._base import ConfiguredLayer, Shape, is_pair, register


def spread(values: Any, axes: Sequence[int], rank: int) -> Any:
    """Lines the axes of `values` up with `axes` of a tensor of `rank`, for broadcasting."""
    if not axes:
        return ops.reshape(values, ())
    order = sorted(range(len(axes)), key=axes.__getitem__)
    if order != sorted(order):
        values = ops.transpose(values, order)
    sizes = dict(zip(sorted(axes), ops.shape(values), strict=True))
    return ops.reshape(values, [sizes.get(axis, 1) for axis in range(rank)])


def at_least_float32(x: Any) -> Any:
    """Sums of squares overflow the narrower types."""
    return ops.cast(x, keras.backend.result_type(x.dtype, "float32"))


@register
class Scale(ConfiguredLayer):
    """Multiplies by one tensor and adds another, both broadcast: Caffe's Scale and Bias.

    Both are weights. Called on a pair, it takes the second tensor in place of its first weight.

    Args:
        axes: For each axis of the weights, the axis of the input that it lies along.
        use_scale: Whether to multiply.
        use_bias: Whether to add.
    """

    _arguments = ("axes", "use_scale", "use_bias")

    def __init__(
        self, axes: Sequence[int], use_scale: bool = True, use_bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.axes = tuple(axes)
        self.use_scale = use_scale
        self.use_bias = use_bias

    def build(self, input_shape: Any) -> None:
        paired = is_pair(input_shape)
        shape = [(input_shape[0] if paired else input_shape)[axis] for axis in self.axes]
        if self.use_scale and not paired:
            self.scale = self.add_weight(shape=shape, initializer="ones", name="scale")
        if self.use_bias and (self.use_scale or not paired):
            self.bias = self.add_weight(shape=shape, initializer="zeros", name="bias")

    def call(self, inputs: Any) -> Any:
        x, *given = inputs if isinstance(inputs, list | tuple) else [inputs]
        rank = len(x.shape)
        if self.use_scale:
            x = x * spread(given.pop() if given else self.scale, self.axes, rank)
        if self.use_bias:
            x = x + spread(given.pop() if given else self.bias, self.axes, rank)
        return x

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape[0] if is_pair(input_shape) else input_shape


@register
class Normalize(ConfiguredLayer):
    """SSD's L2 normalisation: `scale * x / sqrt(sum(x²) + epsilon)`.

    Args:
        axes: The axes summed over.
        scale_axes: The axes along which the weight `scale` varies.
        epsilon: Added to the sum.
    """

    _arguments = ("axes", "scale_axes", "epsilon")

    def __init__(
        self, axes: Sequence[int], scale_axes: Sequence[int], epsilon: float = 1e-10, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.axes = tuple(axes)
        self.scale_axes = tuple(scale_axes)
        self.epsilon = epsilon

    def build(self, input_shape: Shape) -> None:
        shape = [input_shape[axis] for axis in self.scale_axes]
        self.scale = self.add_weight(shape=shape, initializer="ones", name="scale")

    def call(self, inputs: Any) -> Any:
        x = at_least_float32(inputs)
        unit = x * ops.rsqrt(ops.sum(x * x, self.axes, keepdims=True) + self.epsilon)
        return ops.cast(unit, inputs.dtype) * spread(self.scale, self.scale_axes, len(x.shape))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
