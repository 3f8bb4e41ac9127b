"""Keras's pooling and padding layers, and the call of ours that computes the same."""

import dataclasses
from typing import Any

import keras

from keras_layers import ops
from keras_layers._backend import KERAS_VERSION, NAME
from keras_layers._base import Tensor, check_arguments
from tfops._core import shapes

WINDOW, ADAPTIVE, GLOBAL, PADDING = "window", "adaptive", "global", "padding"

_SETTINGS = {
    WINDOW: ("pool_size", "strides", "padding", "data_format"),
    ADAPTIVE: ("output_size", "data_format"),
    GLOBAL: ("data_format",),
    PADDING: ("padding", "data_format"),
}
_FAMILIES = {
    "MaxPooling": (WINDOW, "max_pool"),
    "AveragePooling": (WINDOW, "avg_pool"),
    "AdaptiveMaxPooling": (ADAPTIVE, "adaptive_max_pool"),
    "AdaptiveAveragePooling": (ADAPTIVE, "adaptive_avg_pool"),
    "GlobalMaxPooling": (GLOBAL, "max_pool"),
    "GlobalAveragePooling": (GLOBAL, "avg_pool"),
    "ZeroPadding": (PADDING, "zero_pad"),
}


@dataclasses.dataclass(frozen=True)
class Kind:
    """One class of Keras's, and the function of `keras_layers.ops` that stands for it."""

    layer_class: type[keras.Layer]
    spatial_rank: int
    family: str
    function: str

    @property
    def is_average(self) -> bool:
        """Whether it takes means."""
        return "avg" in self.function

    def mismatch(self, layer: keras.Layer) -> str | None:
        """Says why our function would not give this layer's results, if it would not."""
        if self.family == GLOBAL:
            return None if self.is_average else "Keras shares its gradient among equal maxima"
        # Each backend makes something else of "SAME".
        if self.family == WINDOW and layer.padding not in ("valid", "same"):
            return f"padding={layer.padding!r} is neither 'valid' nor 'same'"
        if self.family == WINDOW and self.is_average and _may_repeat_edges(layer):
            return "before 3.16, Keras on PyTorch repeats the edge where padding is uneven"
        if self.family == WINDOW and _may_shift_windows(layer):
            return "TensorFlow shifts 3-D windows that leave two or more cells over"
        try:
            check_arguments(self.function, self.spatial_rank + 2, **self._settings(layer))
        except (TypeError, ValueError) as error:
            return str(error)
        return None

    def run(self, layer: keras.Layer, x: Tensor) -> Tensor:
        """Returns what the layer would, or raises `ValueError` for an input that we refuse."""
        function, settings = getattr(ops, self.function), self._settings(layer)
        if self.family != GLOBAL:
            return function(x, **settings)
        sizes = tuple(shapes.spatial_sizes(shapes.known(x.shape), layer.data_format))
        if None in sizes:
            raise ValueError("A global window needs known sizes.")
        y = function(x, sizes, **settings)
        first = 1 if layer.data_format == "channels_last" else 2
        return y if layer.keepdims else keras.ops.squeeze(y, [*range(first, first + len(sizes))])

    def least_sizes(self, layer: keras.Layer) -> dict[int, int]:
        """Returns the size that each axis needs for us. Keras may pool less into nothing."""
        if self.family != WINDOW:
            return {}
        axes = shapes.spatial_axes(self.spatial_rank + 2, layer.data_format)
        sizes = layer.pool_size if layer.padding == "valid" else [1] * self.spatial_rank
        return dict(zip(axes, sizes, strict=True))

    def _settings(self, layer: keras.Layer) -> dict[str, Any]:
        return {name: getattr(layer, name) for name in _SETTINGS[self.family]}


def _may_repeat_edges(layer: keras.Layer) -> bool:
    axes = zip(layer.pool_size, layer.strides, strict=True)
    is_even = all(length == 1 or (length % 2 and stride == 1) for length, stride in axes)
    return NAME == "torch" and KERAS_VERSION < (3, 16) and layer.padding == "same" and not is_even


def _may_shift_windows(layer: keras.Layer) -> bool:
    gaps = [stride - n for n, stride in zip(layer.pool_size, layer.strides, strict=True)]
    return NAME == "tensorflow" and layer.padding == "same" and len(gaps) == 3 and max(gaps) > 1


_KINDS = [
    Kind(layer_class, rank, family, function)
    for name, (family, function) in _FAMILIES.items()
    for rank in (1, 2, 3)
    if (layer_class := getattr(keras.layers, f"{name}{rank}D", None))  # Adaptive: from Keras 3.13.
]


def kind_of(layer: keras.Layer) -> Kind | None:
    """Returns the kind of a stock pooling or padding layer, or of a subclass of one."""
    return next((kind for kind in _KINDS if isinstance(layer, kind.layer_class)), None)
