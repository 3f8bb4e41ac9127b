"""Layers that move values about. Unlike the stock ones, they may touch the batch axis."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_layers.caffe.layers._base import ConfiguredLayer, Shape, register


@register
class Reshape(ConfiguredLayer):
    """Replaces the axes from `start` up to `stop` with `dims`.

    Args:
        dims: The new sizes. 0 copies the input's size at that place, and one -1 takes what is left.
        start: The first axis replaced.
        stop: The axis after the last one replaced.
    """

    _arguments = ("dims", "start", "stop")

    def __init__(self, dims: Sequence[int], start: int, stop: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(dims, default=0) < -1 or list(dims).count(-1) > 1:
            raise ValueError(f"`dims` may hold one -1, and nothing less. Received: dims={dims}")
        self.dims = tuple(dims)
        self.start = start
        self.stop = stop

    def _target(self, shape: Sequence[Any]) -> list[Any]:
        middle = [dim or shape[axis] for axis, dim in enumerate(self.dims, self.start)]
        return [*shape[: self.start], *middle, *shape[self.stop :]]

    def call(self, inputs: Any) -> Any:
        known = self.compute_output_shape(tuple(inputs.shape))
        target = self._target(ops.shape(inputs))
        return ops.reshape(inputs, [size or target[axis] for axis, size in enumerate(known)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        copied = [axis for axis, dim in enumerate(self.dims, self.start) if dim == 0]
        if copied and copied[-1] >= len(input_shape):
            raise ValueError(f"a 0 in {self.dims} has no axis of {input_shape} to copy")
        # Copied sizes cancel out, so they may be unknown.
        outside = [input_shape[axis] for axis in copied if axis >= self.stop]
        inside = [input_shape[a] for a in range(self.start, self.stop) if a not in copied]
        rest = None
        if all(isinstance(size, int) for size in inside + outside):
            made = math.prod(dim for dim in self.dims if dim > 0) * math.prod(filter(None, outside))
            rest, remainder = divmod(math.prod(filter(None, inside)), made)
            if remainder or (-1 not in self.dims and rest != 1):
                raise ValueError(f"cannot reshape {input_shape} to {self._target(input_shape)}")
        target = [rest if size == -1 else size for size in self._target(input_shape)]
        return tuple(size if isinstance(size, int) else None for size in target)


@register
class Transpose(ConfiguredLayer):
    """Reorders axes.

    Args:
        order: For each axis of the result, the axis of the input that it comes from.
    """

    _arguments = ("order",)

    def __init__(self, order: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.order = tuple(order)

    def call(self, inputs: Any) -> Any:
        return ops.transpose(inputs, self.order)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape[axis] for axis in self.order)


@register
class Slice(ConfiguredLayer):
    """Cuts a tensor into a list of pieces.

    Args:
        axis: The axis to cut, from 0.
        cuts: The number of equal pieces, or the positions at which the later pieces begin.
    """

    _arguments = ("axis", "cuts")

    def __init__(self, axis: int, cuts: int | Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis
        self.cuts = cuts if isinstance(cuts, int) else tuple(cuts)

    def call(self, inputs: Any) -> list[Any]:
        if isinstance(self.cuts, int):
            return list(ops.split(inputs, self.cuts, self.axis))
        whole = (slice(None),) * self.axis
        spans = map(slice, (0, *self.cuts), (*self.cuts, None))
        return [inputs[(*whole, span)] for span in spans]

    def compute_output_shape(self, input_shape: Shape) -> list[Shape]:
        size = input_shape[self.axis]
        sizes: list[int | None]
        if isinstance(self.cuts, int):
            if size is not None and size % self.cuts:
                raise ValueError(f"cannot cut an axis of size {size} into {self.cuts} equal pieces")
            sizes = [size and size // self.cuts] * self.cuts
        else:
            spans = zip((0, *self.cuts), (*self.cuts, size), strict=True)
            sizes = [None if stop is None else stop - start for start, stop in spans]
            if any(piece is not None and piece < 1 for piece in sizes):
                raise ValueError(f"cannot cut an axis of size {size} at {list(self.cuts)}")
        return [(*input_shape[: self.axis], n, *input_shape[self.axis + 1 :]) for n in sizes]


@register
class Crop(ConfiguredLayer):
    """Crops the first of two tensors to the size of the second.

    Args:
        offsets: For each axis, where the crop begins, or `None` to keep the whole axis.
    """

    _arguments = ("offsets",)

    def __init__(self, offsets: Sequence[int | None], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.offsets = tuple(offsets)

    def _sizes(self, shape: Sequence[Any], like: Sequence[Any]) -> tuple[Any, ...]:
        axes = zip(self.offsets, shape, like, strict=True)
        return tuple(own if offset is None else other for offset, own, other in axes)

    def call(self, inputs: Sequence[Any]) -> Any:
        x, like = inputs
        sizes = self._sizes(ops.shape(x), ops.shape(like))
        # Unlike indexing, ops.slice fails if the crop does not fit.
        return ops.slice(x, [offset or 0 for offset in self.offsets], list(sizes))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        sizes = self._sizes(*input_shape)
        for offset, size, whole in zip(self.offsets, sizes, input_shape[0], strict=True):
            if size and whole and (offset or 0) + size > whole:
                raise ValueError(f"a crop of {size} at offset {offset} does not fit in {whole}")
        return sizes


@register
class FixedBatch(ConfiguredLayer):
    """Refuses a batch of another size, which Keras lets through whatever its inputs declare.

    Args:
        size: The batch size.
    """

    _arguments = ("size",)

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, inputs: Any) -> Any:
        batch = inputs.shape[0]
        if batch is None:  # Only TensorFlow's graphs. They would fold a reshape into the next one.
            import tensorflow as tf

            return tf.ensure_shape(inputs, (self.size, *inputs.shape[1:]))
        if isinstance(batch, int) and batch != self.size:
            raise ValueError(
                f"This net takes only batches of {self.size}: pass `batch_size={self.size}`, or "
                f"see the warning of `caffe.load`. Received: inputs of shape {tuple(inputs.shape)}"
            )
        return inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (self.size, *input_shape[1:])

    def compute_output_spec(self, inputs: Any) -> Any:
        """Keeps the type of raw images."""
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), inputs.dtype)


@register
class Tile(ConfiguredLayer):
    """Repeats a whole tensor along one axis.

    Args:
        axis: The axis, from 0.
        tiles: The number of copies.
    """

    _arguments = ("axis", "tiles")

    def __init__(self, axis: int, tiles: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis
        self.tiles = tiles

    def call(self, inputs: Any) -> Any:
        rank = len(inputs.shape)
        return ops.tile(inputs, [self.tiles if axis == self.axis else 1 for axis in range(rank)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = input_shape[self.axis]
        return (
            *input_shape[: self.axis],
            size and size * self.tiles,
            *input_shape[self.axis + 1 :],
        )


@register
class Trim(ConfiguredLayer):
    """Cuts cells off both ends of each axis.

    Args:
        margins: For each axis, how many come off its start and its end.
    """

    _arguments = ("margins",)

    def __init__(self, margins: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.margins = tuple(map(tuple, margins))

    def call(self, inputs: Any) -> Any:
        return inputs[tuple(slice(start, -end or None) for start, end in self.margins)]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        pairs = zip(input_shape, self.margins, strict=True)
        return tuple(size and size - sum(margins) for size, margins in pairs)


@register
class Constant(ConfiguredLayer):
    """A tensor of one value. Its input is ignored; it only ties the layer into the graph.

    Args:
        shape: The shape of the tensor.
        value: The value.
    """

    _arguments = ("shape", "value")

    def __init__(self, shape: Sequence[int], value: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(shape)
        self.value = value

    def call(self, inputs: Any) -> Any:  # noqa: ARG002
        return ops.full(self.shape, self.value, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:  # noqa: ARG002
        return self.shape
