"""When a layer keeps Keras's op. docs/accelerate.md gives the measurement behind each rule."""

from typing import NamedTuple

import keras

from keras_layers._accelerate.stock import ADAPTIVE, GLOBAL, PADDING, WINDOW, Kind
from keras_layers._backend import NAME

_CONVOLUTIONS = (keras.layers.Conv1D, keras.layers.Conv2D, keras.layers.Conv3D)
_FUSED = "without gradients, the compiler's fusion is faster"


class Place(NamedTuple):
    """Where a call runs. `compiled` means by XLA or `torch.compile`, which fuse stock ops."""

    on_gpu: bool
    compiled: bool


def reason_to_leave(kind: Kind, layer: keras.Layer, place: Place, *, learning: bool) -> str | None:
    """Says why our kernel may be the slower here, or returns None.

    `learning` tells whether a backward pass is to follow.
    """
    if kind.family == PADDING:
        return _for_padding(layer, place)
    if kind.family == GLOBAL and (place.on_gpu or place.compiled or NAME != "tensorflow"):
        return "no gain over a plain mean is measured"
    if kind.family == ADAPTIVE and kind.is_average and NAME == "torch":
        return "no gain over PyTorch's own kernel is measured"
    if not place.compiled:
        return None
    if place.on_gpu:
        return _for_a_gpu_compiler(kind, layer) or (None if learning else _FUSED)
    return None if learning or kind.family == ADAPTIVE or _overlaps(layer) else _FUSED


def _for_padding(layer: keras.Layer, place: Place) -> str | None:
    if place.compiled:
        return "the compiler fuses padding with its neighbours"
    if NAME == "jax":
        return "stock padding is about as fast"
    followers = (node.operation for node in layer._outbound_nodes)
    if NAME == "tensorflow" and any(isinstance(each, _CONVOLUTIONS) for each in followers):
        return "TensorFlow can fold it into the convolution that follows"
    return None


def _for_a_gpu_compiler(kind: Kind, layer: keras.Layer) -> str | None:
    if kind.spatial_rank != 2 or layer.data_format != "channels_last":
        return "our kernel would pin a layout that the compiler may want to change"
    if kind.family == WINDOW and max(layer.pool_size) == 1:
        return "a window of one cell is a slice, which the compiler fuses"
    if kind.family == WINDOW and kind.is_average and not _overlaps(layer):
        return "the compiler is as fast on averages that do not overlap"
    return None


def _overlaps(layer: keras.Layer) -> bool:
    return any(n > step for n, step in zip(layer.pool_size, layer.strides, strict=True))
