"""Chooses, for each call, between the native kernels and the portable twins."""

import contextlib
import contextvars
import inspect
from collections.abc import Iterator
from types import ModuleType

import tensorflow as tf

from tfops._tensorflow import binding

_portable = contextvars.ContextVar("tfops_portable", default=False)
_exporting = contextvars.ContextVar("tfops_exporting", default=False)

# These write formats that cannot hold a custom op, and offer no hook. The ONNX converter does not
# even fail on one: it logs an error and writes an invalid file.
_CONVERTER_MODULES = frozenset(
    {
        "keras.src.export.litert",
        "keras.src.export.onnx",
        "keras.src.export.openvino",
        "tensorflow.lite.python.lite",
        "tf2onnx.convert",
    }
)


def portable() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which this thread's calls are made of stock TensorFlow ops only.

    The results are the same to rounding. A `tf.function` keeps the ops that it was traced with,
    wherever it is called later, so trace it inside the context.

    Example:
        >>> with tfops.portable():
        ...     model.export("served_without_tfops")
    """
    return _switched_on(_portable)


def for_export() -> contextlib.AbstractContextManager[None]:
    """Like `portable`, with the leanest stock ops, which need be right on finite input only."""
    return _switched_on(_exporting)


def exporting() -> bool:
    """Tells whether the graph being traced is for a file of stock ops."""
    return not tf.executing_eagerly() and (_exporting.get() or _is_called_by_converter())


def native_ops() -> ModuleType | None:
    """Returns the module of raw ops, or None if this call must use a twin."""
    if _portable.get() or exporting():
        return None
    return binding.ops()


def registered_ops() -> ModuleType:
    """Returns the module of raw ops, to differentiate or vectorize one that is already in use."""
    ops = binding.registered_ops()
    if ops is None:
        raise RuntimeError("The graph holds native tfops ops, but tfops has not loaded them.")
    return ops


@contextlib.contextmanager
def _switched_on(switch: contextvars.ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)


def _is_called_by_converter() -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in _CONVERTER_MODULES:
            return True
        frame = frame.f_back
    return False
