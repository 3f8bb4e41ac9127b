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
    if kind.family == GLOBAL and (place.compiled or NAME != "tensorflow"):
        return "a plain mean is as fast"
    if kind.family == ADAPTIVE and kind.is_average and NAME == "torch":
        return "PyTorch's own kernel is as fast"
    if not place.compiled:
        return None
    if kind.family == WINDOW and not _may_beat_the_compiler(kind, layer, place):
        return "the compiler is as fast on such a window"
    if place.on_gpu:
        return None if learning else _FUSED
    return None if learning or kind.family == ADAPTIVE or _overlaps(layer) else _FUSED


def _for_padding(layer: keras.Layer, place: Place) -> str | None:
    if place.compiled:
        return "the compiler fuses padding with its neighbours"
    if NAME == "jax":
        return "stock padding is about as fast"
    followers = (node.operation for node in layer._outbound_nodes)
    feeds_convolution = any(isinstance(each, _CONVOLUTIONS) for each in followers)
    if NAME == "tensorflow" and not place.on_gpu and feeds_convolution:
        return "TensorFlow can fold it into the convolution that follows"
    return None


def _may_beat_the_compiler(kind: Kind, layer: keras.Layer, place: Place) -> bool:
    if not place.on_gpu:
        return NAME != "torch" or not kind.is_average or _overlaps(layer)
    if NAME == "torch":
        return not kind.is_average and _overlaps(layer) and kind.spatial_rank == 2
    if not kind.is_average:
        return True
    # XLA fuses an average and its gradient well, unless each cell lies in many windows.
    is_dense = kind.spatial_rank == 2 and max(layer.strides) == 1
    suits = layer.data_format == "channels_last" and (is_dense or kind.spatial_rank == 1)
    return suits and _overlaps(layer)


def _overlaps(layer: keras.Layer) -> bool:
    return any(n > step for n, step in zip(layer.pool_size, layer.strides, strict=True))
