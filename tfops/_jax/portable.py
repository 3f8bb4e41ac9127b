"""Runs the portable form of an `Op`, with all the bits that its input has."""

import functools
from typing import Any, NoReturn

import jax

from tfops._core.arrays import Array
from tfops._core.op import Op, Tensors
from tfops._jax.arrays import ARRAYS


def apply(op: Op, *inputs: Array) -> Tensors:
    """Returns the results of `op`, made of stock operations."""
    if inputs[0].dtype.itemsize < 8 or jax.config.jax_enable_x64:
        return op.portable(ARRAYS, inputs)
    return _in_64_bit_mode(op, *inputs)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _in_64_bit_mode(op: Op, *inputs: Array) -> Tensors:
    """With `jax_explicit_x64_dtypes`, arrays may have 64 bits while constants still get 32."""
    with jax.enable_x64(True):
        y, *indices = op.portable(ARRAYS, inputs)
    return y, *(each.astype(int) for each in indices)


@_in_64_bit_mode.defjvp
def _refuse_derivative(_op: Op, inputs: Tensors, _tangents: Any) -> NoReturn:
    """JAX's own rules would run outside that mode, where they round constants or fail."""
    raise TypeError(
        "This derivative takes the portable form, which for float64 needs `jax_enable_x64`. "
        f"Received: x of dtype {inputs[0].dtype}, with `jax_explicit_x64_dtypes` alone"
    )
