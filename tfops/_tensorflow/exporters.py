"""Tells when a graph is being traced for a file that cannot hold a custom op."""

import inspect

import tensorflow as tf

from tfops._core import kernels

# `model.export` and the converters trace the model themselves, and offer it neither a hook nor a
# flag that tells them from a SavedModel, which keeps the native ops. So only the call stack shows
# them. The ONNX converter does not even fail on a custom op: it writes an invalid file.
_CONVERTER_MODULES = frozenset(
    {
        "keras.src.export.litert",
        "keras.src.export.onnx",
        "keras.src.export.openvino",
        "tensorflow.lite.python.lite",
        "tf2onnx.convert",
    }
)


def exporting() -> bool:
    """Tells whether the graph being traced is for a file of stock ops."""
    return not tf.executing_eagerly() and (kernels.wants_export.get() or _is_called_by_converter())


def _is_called_by_converter() -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in _CONVERTER_MODULES:
            return True
        frame = frame.f_back
    return False
