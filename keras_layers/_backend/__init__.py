"""The `Framework` of Keras's backend, which takes a `keras.random.SeedGenerator` as a seed too."""

import importlib
from typing import Any

import keras

from keras_layers._backend.generic import Symbolic, Unsupported
from tfops._core.framework import Framework

NAME: str = keras.backend.backend()
KERAS_VERSION = tuple(map(int, keras.__version__.split(".")[:2]))

FRAMEWORK: Framework = (
    importlib.import_module(f"{__name__}.on_{NAME}").FRAMEWORK
    if NAME in ("tensorflow", "jax", "torch")
    else Unsupported()
)
SYMBOLIC = Symbolic(FRAMEWORK)

Layer: Any = (
    importlib.import_module(f"{__name__}.torch_layer").RepeatingLayer
    if NAME == "torch"
    else keras.layers.Layer
)


def is_tensorflow() -> bool:
    """Tells whether the backend is TensorFlow."""
    return NAME == "tensorflow"
