"""`accelerate` on JAX."""

import jax
import jax.numpy as jnp
import keras

from keras_layers._accelerate import generic
from keras_layers._accelerate.rules import Place
from keras_layers._base import Tensor

_DIFFERENTIATING_TRACERS = ("JVPTracer", "LinearizeTracer")  # JAX does not export both.


class OnBackend(generic.Host):
    """A trace has no device, so the default one counts."""

    def place(self, x: Tensor, in_exports: bool) -> Place | None:
        if not isinstance(x, jax.Array) or not jnp.issubdtype(x.dtype, jnp.floating):
            return None
        if generic.wants_stock_ops() or any(map(jax.export.is_symbolic_dim, x.shape)):
            return None
        traced = isinstance(x, jax.core.Tracer)
        if traced and generic.is_called_by_exporter():
            return None
        return _place(compiled=traced)

    def expected_place(self, model: keras.Model) -> Place | None:
        return _place(compiled=generic.compiles(model))

    def is_differentiated(self, x: Tensor) -> bool:
        return type(x).__name__ in _DIFFERENTIATING_TRACERS

    def forget_traces(self, layer: keras.Layer) -> None:
        if isinstance(layer, keras.Model):
            layer.jax_state_sync()  # A running `fit` has taken the values out of the variables.
            # JAX keys a trace by its function, and a method of the same model is an equal one.
            for step in (layer.train_step, layer.test_step):
                jax.jit(step).clear_cache()


def _place(*, compiled: bool) -> Place | None:
    platform = jax.default_backend()
    return Place(platform == "gpu", compiled) if platform in ("cpu", "gpu") else None
