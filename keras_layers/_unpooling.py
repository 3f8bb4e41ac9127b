"""The max unpooling layers."""

from typing import Any

import keras

from keras_layers import _base, ops
from keras_layers._base import Tensor
from tfops._core import hints, shapes, windows
from tfops._core.shapes import Shape

__all__ = ["MaxUnpooling1D", "MaxUnpooling2D", "MaxUnpooling3D"]


class _MaxUnpooling(_base.LayoutLayer):
    _function_name = "max_unpool"
    _setting_names = ("output_size",)

    def __init__(
        self,
        output_size: hints.Lengths | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.output_size = (
            None
            if output_size is None
            else windows.parse_lengths("output_size", output_size, self._spatial_rank)
        )

    def call(self, inputs: Any, indices: Tensor | None = None) -> Tensor:
        """Unpools `[y, indices]` or `[y, indices, like]`. A pair may come as two arguments."""
        return ops.max_unpool(**self._arguments(inputs, indices))

    def compute_output_shape(self, inputs_shape: Any, indices_shape: Any = None) -> Shape:
        """Returns the shape of `y` with the spatial size of the output."""
        given = self._unpacked(inputs_shape, indices_shape)
        y, indices, *like = (_base.check_rank(shape, self._spatial_rank + 2) for shape in given)
        size = self.output_size or [
            keras.KerasTensor((), "int32") if size is None else size
            for size in shapes.spatial_sizes(like[0], self.data_format)
        ]
        tensors = keras.KerasTensor(y, "float32"), keras.KerasTensor(indices, "int32")
        return self._symbolic(*tensors, output_size=size).shape

    def compute_output_spec(self, inputs: Any, indices: Tensor | None = None, **_: Any) -> Any:
        """Returns the symbolic result, which has the type of `y`."""
        tensors = self._checked(inputs, indices)
        shape = self.compute_output_shape([x.shape for x in tensors])
        return keras.KerasTensor(shape, tensors[0].dtype)

    def _arguments(self, inputs: Any, indices: Tensor | None) -> dict[str, Any]:
        y, indices, *like = self._checked(inputs, indices)
        size = self.output_size or shapes.spatial_sizes(keras.ops.shape(like[0]), self.data_format)
        return {**self._settings(), "y": y, "indices": indices, "output_size": size}

    def _unpacked(self, inputs: Any, indices: Any) -> list[Any]:
        """Returns the tensors of a call, or their shapes, as one list."""
        items = inputs if indices is None else [inputs, indices]
        count = len(items) if isinstance(items, list | tuple) else 1
        if count != (3 if self.output_size is None else 2):
            raise ValueError(
                "`inputs` must be [y, indices] for a layer with an `output_size`, and "
                "[y, indices, like] for one without, where `like` has the spatial size to restore. "
                f"Received: {count} input(s), output_size={self.output_size}"
            )
        return list(items)

    def _checked(self, inputs: Any, indices: Tensor | None) -> list[Tensor]:
        tensors = self._unpacked(inputs, indices)
        _base.checked(tensors[0])
        for x in tensors:
            if getattr(x.shape, "rank", 0) is not None:  # A TensorFlow graph may not know it.
                _base.check_rank(x.shape, self._spatial_rank + 2)
        if not keras.backend.is_int_dtype(tensors[1].dtype):
            dtype = keras.backend.standardize_dtype(tensors[1].dtype)
            raise TypeError(f"`indices` must hold integers. Received: indices of dtype {dtype}")
        return tensors


@_base.serializable
class MaxUnpooling1D(_MaxUnpooling):
    """`MaxUnpooling2D` for sequences, `(batch, steps, channels)` or channels first.

    Example:
        >>> y, indices = MaxPooling1D(2, return_indices=True)(keras.Input((9, 4)))
        >>> MaxUnpooling1D(9)([y, indices]).shape
        (None, 9, 4)
    """

    _spatial_rank = 1


@_base.serializable
class MaxUnpooling2D(_MaxUnpooling):
    """Writes each value at its index in an image of zeros, undoing `MaxPooling2D`.

    Call it on `[y, indices]`, where `indices` come from a `MaxPooling2D` with `return_indices` and
    `y` has their shape. Without an `output_size`, call it on `[y, indices, like]`: the result has
    the spatial size of `like`, usually the input of the pooling, which may be unknown until run
    time. If an index repeats, the last value in row-major order stands.

    Args:
        output_size: The spatial size of the result: an integer, one per axis, or None.
        data_format: `"channels_last"` for `(batch, height, width, channels)`, or
            `"channels_first"`. None means Keras's setting.
        **kwargs: Those of `keras.layers.Layer`, such as `name` and `dtype`.

    Example:
        >>> x = keras.Input((None, None, 8))
        >>> y, indices = MaxPooling2D(2, ceil_mode=True, return_indices=True)(x)
        >>> MaxUnpooling2D()([y, indices, x]).shape
        (None, None, None, 8)
    """

    _spatial_rank = 2


@_base.serializable
class MaxUnpooling3D(_MaxUnpooling):
    """`MaxUnpooling2D` for volumes, `(batch, depth, height, width, channels)` or channels first.

    Example:
        >>> y, indices = MaxPooling3D(2, return_indices=True)(keras.Input((5, 6, 7, 4)))
        >>> MaxUnpooling3D((5, 6, 7))([y, indices]).shape
        (None, 5, 6, 7, 4)
    """

    _spatial_rank = 3
