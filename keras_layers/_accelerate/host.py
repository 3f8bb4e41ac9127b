"""The `Host` of Keras's backend."""

import importlib

from keras_layers._accelerate.generic import Host
from keras_layers._backend import NAME

HOST: Host = (
    importlib.import_module(f"{__package__}.on_{NAME}").OnBackend()
    if NAME in ("tensorflow", "jax", "torch")
    else Host()
)
