"""Pooling."""

from typing import Any

import keras

import keras_layers
from keras_layers.caffe._net.layer_type import LayerType, always
from keras_layers.caffe._read.schema import enum_name
from keras_layers.caffe._types import _settings
from keras_layers.caffe._types.context import LayerContext, Tensor


def pooling(layer: LayerContext, x: Tensor) -> Tensor | list[Tensor]:
    settings = layer.message.pooling_param
    method = enum_name(settings, "pool")
    _settings.require_rank(layer, x, 4, 4)
    with_mask = method == "MAX" and len(layer.message.top) == 2
    if settings.global_pooling:
        _check_global(settings)
        if method != "STOCHASTIC" and not with_mask:
            is_max = method == "MAX"
            stock = (
                keras.layers.GlobalMaxPooling2D if is_max else keras.layers.GlobalAveragePooling2D
            )
            return layer.apply(stock(data_format=layer.data_format, keepdims=True), x)

    window = _window(layer, x)
    if method == "AVE":
        return layer.apply(keras_layers.AveragePooling2D(**window, count_include_pad=True), x)
    if method == "STOCHASTIC":
        _settings.refuse_forced_training(layer)
        if any(map(any, window["padding"])):
            raise ValueError("Caffe has no padding for stochastic pooling")
        return layer.apply(keras_layers.StochasticPooling2D(**window), x)
    if not with_mask:
        return layer.apply(keras_layers.MaxPooling2D(**window), x)
    y, indices = layer.apply(keras_layers.MaxPooling2D(**window, return_indices=True), x)
    return [y, keras.ops.cast(indices, "float32")]


def _check_global(settings: Any) -> None:
    if any(map(settings.HasField, ("kernel_size", "kernel_h", "kernel_w"))):
        raise ValueError("global pooling takes no kernel size")
    pads, strides = (_settings.per_axis(settings, f, 2, n) for f, n in (("pad", 0), ("stride", 1)))
    if pads != (0, 0) or strides != (1, 1):
        raise ValueError("global pooling takes only pad 0 and stride 1")


def _ceil_mode(settings: Any) -> bool:
    if not settings.HasField("round_mode"):
        return settings.ceil_mode
    ceil_mode = enum_name(settings, "round_mode") == "CEIL"
    if settings.HasField("ceil_mode") and settings.ceil_mode != ceil_mode:
        raise ValueError("round_mode and ceil_mode contradict each other")
    return ceil_mode


def _window(layer: LayerContext, x: Tensor) -> dict[str, Any]:
    """The arguments of a pooling layer."""
    settings, sizes = layer.message.pooling_param, layer.shape(x)[2:]
    if settings.global_pooling:
        kernel = layer.fixed(sizes)
    else:
        kernel = _settings.per_axis(settings, "kernel_size", 2, None)
    strides = _settings.per_axis(settings, "stride", 2, 1)
    pads = _settings.per_axis(settings, "pad", 2, 0)
    ceil_mode = _ceil_mode(settings)

    # Caffe drops a last window that starts past the input only if some axis is padded.
    for axis, (length, stride) in enumerate(zip(kernel, strides, strict=True)):
        if ceil_mode and not any(pads) and stride > length:
            size = layer.fixed(sizes)[axis]
            if -((length - size) // stride) * stride >= size:
                raise ValueError(
                    f"with kernel {length} and stride {stride} on size {size}, Caffe keeps an "
                    "empty window and fills it with -FLT_MAX or NaN"
                )
    return {
        "pool_size": kernel,
        "strides": strides,
        "padding": tuple((pad, pad) for pad in pads),
        "ceil_mode": ceil_mode,
        "data_format": layer.data_format,
    }


TYPES: dict[str, LayerType] = {"Pooling": LayerType(pooling, keeps_signs=always)}
