"""Keras on JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_layers._backend.generic import OnKeras
from tfops._core.arrays import Array
from tfops._core.shapes import Size
from tfops._jax import forms, recompute

_ODD = 1_000_003


class _OnJax(OnKeras):
    apply = staticmethod(forms.apply)

    def convert(self, name: str, value: Any, dtype_hint: Any = None) -> Array:
        x = super().convert(name, value, dtype_hint)
        if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size:
            held = jnp.iinfo(x.dtype)
            if held.dtype != value.dtype and not held.min <= value.min() <= value.max() <= held.max:
                raise ValueError(
                    f"`{name}` must fit {held.dtype}, unless `jax_enable_x64` is on. "
                    f"Received: {name} from {value.min()} to {value.max()}"
                )
        return x

    def index_dtype(self) -> str:
        return jax.dtypes.canonicalize_dtype("int64").name

    def is_on_host(self, value: Any) -> bool:
        if not isinstance(value, jax.Array):
            return super().is_on_host(value)
        is_readable = not isinstance(value, jax.core.Tracer) and value.is_fully_addressable
        return is_readable and all(device.platform == "cpu" for device in value.devices())

    def symbolic_size(self, value: Any) -> Size | None:
        return value if jax.export.is_symbolic_dim(value) else None

    def parse_seed(self, seed: Any) -> Any:
        if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
            seed = jax.random.key_data(seed)
        seed = super().parse_seed(seed)
        if seed is None or isinstance(seed, keras.random.SeedGenerator):
            return seed
        return jnp.stack([_as_word(half) for half in seed])

    def next_seed(self, seed: Any) -> Array | None:
        if not isinstance(seed, keras.random.SeedGenerator):
            return seed
        with recompute.outside_checkpoints():
            return seed.next()


def _as_word(half: Any) -> Array:
    """Folds an integer into 32 bits, so that its high ones count too."""
    if isinstance(half, int):
        return jnp.uint32((half ^ (half >> 32) * _ODD) % 2**32)
    high = half >> 32 if half.dtype.itemsize == 8 else -(half < 0).astype(int)
    return half.astype(jnp.uint32) ^ (high * _ODD).astype(jnp.uint32)


FRAMEWORK = _OnJax()
