"""What `accelerate` must know of a backend."""

from collections.abc import Callable

import keras

from keras_layers._accelerate.rules import Place
from keras_layers._accelerate.stock import Kind
from keras_layers._base import Tensor
from tfops._core import kernels, replay

# These trace a model themselves, and offer it neither a hook nor a flag.
_EXPORTERS = ("keras.src.export.", "tensorflow.python.saved_model.", "tensorflow.lite.", "tf2onnx.")


class Host:
    """A backend on which our kernels do not run. The others derive from it."""

    def place(self, x: Tensor, in_exports: bool) -> Place | None:
        """Returns where a call on `x` will run, or None if the native kernels cannot take it."""
        return None

    def expected_place(self, model: keras.Model) -> Place | None:
        """Returns where `fit` and `predict` would run the model as it is compiled now."""
        return None

    def run(self, kind: Kind, layer: keras.Layer, x: Tensor, stock: Callable[[], Tensor]) -> Tensor:
        """Runs our function, or `stock` if a size that the trace leaves open proves too small."""
        return kind.run(layer, x)

    def is_too_small(self, x: Tensor, kind: Kind, place: Place) -> bool:
        """Tells whether our call would cost the host more than the kernel saves."""
        return False

    def caveat(self, place: Place, kinds: list[Kind]) -> str | None:
        """Returns a sentence on what is decided only once the input is known."""
        return None

    def is_differentiated(self, x: Tensor) -> bool:
        """Tells whether the ops on `x` are being recorded for a gradient."""
        return False

    def holds_traces(self, layers: list[keras.Layer]) -> bool:
        """Tells whether a layer has a traced function of its own, which an export would take."""
        return False

    def forget_traces(self, layer: keras.Layer) -> None:
        """Drops the traces of a layer that would outlive a new `train_function`."""


def compiles(model: keras.Model) -> bool:
    """Tells whether `fit` and `predict` use a compiler."""
    return bool(model.jit_compile) and not model.run_eagerly


def wants_stock_ops() -> bool:
    """Tells whether the user has switched the native kernels off. Keras's op is then the best."""
    return kernels.wants_portable.get() or kernels.wants_export.get()


def is_called_by_exporter() -> bool:
    """Tells whether this trace is for a file."""
    names = (frame.f_globals.get("__name__") or "" for frame in replay.frames())
    return any(name.startswith(_EXPORTERS) for name in names)
