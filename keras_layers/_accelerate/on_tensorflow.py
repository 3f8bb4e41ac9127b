"""`accelerate` on TensorFlow."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_layers._accelerate import generic
from keras_layers._accelerate.rules import Place
from keras_layers._accelerate.stock import Kind
from keras_layers._base import Tensor
from tfops._tensorflow import exporters, internals

_STEP_FUNCTIONS = ("train_function", "test_function", "predict_function")


class OnBackend(generic.Host):
    """A graph is placed only when it runs, so any GPU counts: its rules are the stricter."""

    def place(self, x: Tensor, in_exports: bool) -> Place | None:
        if not isinstance(x, tf.Tensor) or not x.dtype.is_floating or generic.wants_stock_ops():
            return None
        if tf.executing_eagerly():
            return _place(compiled=False)
        if exporters.exporting() if in_exports else generic.is_called_by_exporter():
            return None
        # Such a size may depend on data, which XLA's own pooling takes and a custom call does not.
        if x.shape.rank is None or internals.leaves_sizes_to_xla(x):
            return None
        return _place(compiled=internals.is_for_xla())

    def expected_place(self, model: keras.Model) -> Place | None:
        return _place(compiled=generic.compiles(model))

    def run(self, kind: Kind, layer: keras.Layer, x: Tensor, stock: Callable[[], Tensor]) -> Tensor:
        least = {} if x.shape[1:].is_fully_defined() else kind.least_sizes(layer)
        fits = [tf.shape(x)[axis] >= n for axis, n in least.items() if x.shape[axis] is None]
        if not fits:
            return kind.run(layer, x)
        # The stock result is then empty, and TensorFlow may leave its gradient uninitialised.
        return tf.cond(
            tf.reduce_all(fits), lambda: kind.run(layer, x), lambda: tf.stop_gradient(stock())
        )

    def is_differentiated(self, x: Tensor) -> bool:
        return internals.is_watched([x])

    def holds_traces(self, layers: list[keras.Layer]) -> bool:
        return any(map(_own_functions, layers))

    def forget_traces(self, layer: keras.Layer) -> None:
        for function in _own_functions(layer):
            internals.forget_traces(function)


def _place(*, compiled: bool) -> Place | None:
    types = {device.device_type for device in tf.config.list_logical_devices()}
    return Place("GPU" in types, compiled) if types <= {"CPU", "GPU"} else None


def _own_functions(layer: keras.Layer) -> list[Any]:
    """Returns the `tf.function`s among a layer's attributes and methods, bound to it."""
    names = {
        name
        for owner in (layer, *type(layer).__mro__)
        for name, value in vars(owner).items()
        if _is_function(value) and name not in _STEP_FUNCTIONS
    }
    return [function for name in names if _is_function(function := getattr(layer, name))]


def _is_function(value: Any) -> bool:
    return tf.types.experimental.PolymorphicFunction in type(value).__mro__
