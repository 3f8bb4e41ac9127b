"""Tells when a graph is being traced for a file that cannot hold a custom op."""

import contextlib
import sys
from collections.abc import Iterator

import tensorflow as tf

from tfops._core import kernels, targets
from tfops._core.targets import Target
from tfops._tensorflow import reshape_guard, traces


def target() -> Target | None:
    """Returns the kind of file of stock ops that the graph being traced is for, if any."""
    if tf.executing_eagerly() or (found := kernels.export_target()) is None:
        return None
    traces.keep_apart(kernels.export_target)
    # Keras traces before it imports tf2onnx. Other formats are spared that import.
    if "tf2onnx" in sys.modules or (targets.of_converter() or found).format == targets.ONNX:
        reshape_guard.install()
    return found


def exporting() -> bool:
    """Tells whether the graph being traced is for a file of stock ops."""
    return target() is not None


@contextlib.contextmanager
def own_traces() -> Iterator[None]:
    """Returns a context in which an export traces each `tf.function` anew, and leaves no trace."""
    traces.keep_apart(kernels.export_target)
    with traces.dropped_afterwards():
        yield
