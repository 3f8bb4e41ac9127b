"""Tells when a graph is being traced for a file that cannot hold a custom op."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from tfops._core import kernels, replay
from tfops._tensorflow import traces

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
    if tf.executing_eagerly() or not _is_exporter():
        return False
    traces.keep_apart(_is_exporter)
    return True


@contextlib.contextmanager
def own_traces() -> Iterator[None]:
    """Returns a context in which an export traces each `tf.function` anew, and leaves no trace."""
    traces.keep_apart(_is_exporter)
    with traces.dropped_afterwards():
        yield


def _is_exporter() -> bool:
    return kernels.wants_export.get() or _is_called_by_converter()


def _is_called_by_converter() -> bool:
    return any(frame.f_globals.get("__name__") in _CONVERTER_MODULES for frame in replay.frames())
