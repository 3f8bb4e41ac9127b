"""A raw op as XLA's custom call. It appears only while a `Step` is being lowered."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir

from tfops import _library
from tfops._core.arrays import Array
from tfops._core.op import Tensors
from tfops._jax import binding, types
from tfops._library import calls
from tfops._library.calls import TensorType

_ANY_GPU = 0


class _Launch(NamedTuple):
    name: str
    attributes: tuple[tuple[str, Any], ...]
    batchwise: bool

    def on(self, inputs: Sequence[TensorType]) -> calls.Call:
        return _checked(self.name, self.attributes, tuple(inputs))

    def spelled(self, inputs: Sequence[TensorType]) -> str:
        """Returns the attributes as `cc/bindings/xla_ffi/handlers.h` reads them."""
        named, holder_of = dict(self.attributes), _binding().tfops_jax_type_attribute
        holder_of.restype = ctypes.c_char_p
        for index, tensor in enumerate(inputs):
            if holder := holder_of(self.name.encode(), index):
                named[holder.decode()] = tensor.dtype
        return ";".join(f"{key}={calls.spell(value)}" for key, value in named.items())


def raw(batchwise: bool, name: str, /, *inputs: Array, **attributes: Any) -> Tensors:
    """Given its first argument, a `Raw`. It must be traced in JAX's 64-bit mode.

    Args:
        batchwise: Whether each tensor but an extent has the batch axis, along which XLA may split.
        name: The raw op.
        *inputs: Its tensors. The kernels take indices as int64 only.
        **attributes: Its attributes.
    """
    inputs = tuple(x.astype(jnp.int64) if x.dtype == jnp.int32 else x for x in inputs)
    return tuple(_raw_p.bind(*inputs, launch=_Launch(name, tuple(attributes.items()), batchwise)))


@functools.lru_cache(maxsize=1024)
def _checked(
    name: str, attributes: tuple[tuple[str, Any], ...], inputs: tuple[TensorType, ...]
) -> calls.Call:
    core = _library.loaded_core()
    assert core is not None
    return calls.Call(core, name, attributes, inputs)


def _binding() -> ctypes.CDLL:
    library = binding.library()
    assert library is not None
    return library


def _result_types(*operands: Any, launch: _Launch) -> list[Any]:
    return types.like(operands[0], launch.on(types.of(operands)).outputs)


def _join_samples(
    operands: Tensors, axes: Sequence[int | None], *, launch: _Launch
) -> tuple[list[Array], list[int]]:
    """Undoes a `vmap` over batches of one, which maps the first axis of all but an extent."""
    joined = [x if axis is None else x[:, 0] for x, axis in zip(operands, axes, strict=True)]
    results = [y[:, None] for y in _raw_p.bind(*joined, launch=launch)]
    return results, [0] * len(results)


def _lower(context: Any, *operands: Any, launch: _Launch, device: int) -> Sequence[Any]:
    inputs, results = types.of(context.avals_in), list(context.avals_out)
    if not math.prod(results[0].shape):  # A CUDA graph must not hold a call that launches nothing.
        return [mlir.ir_constant(np.zeros(result.shape, result.dtype)) for result in results]
    attributes = launch.spelled(inputs)
    # XLA's own padding fuses with its neighbours on a GPU. On a CPU it is slower than ours.
    if device != calls.CPU and (borders := _borders(launch.name, attributes, results[0].ndim)):
        zero = mlir.ir_constant(np.zeros((), results[0].dtype))
        return [stablehlo.pad(operands[0], zero, *borders, [0] * results[0].ndim)]

    devices = _device_count(context) if launch.batchwise else 1
    if scratch := _scratch_shape(launch, inputs, device, devices):
        results += types.like(results[0], [TensorType("uint8", scratch)])
    lowering = jax.ffi.ffi_lowering(
        binding.BATCHWISE_TARGET if devices > 1 else binding.WHOLE_TARGET,
        extra_attributes=_along_the_batch(context.avals_in, results) if devices > 1 else None,
    )
    outputs = lowering(
        context.replace(avals_out=results), *operands, op=launch.name, attributes=attributes
    )
    return list(outputs)[: len(context.avals_out)]


def _borders(name: str, attributes: str, rank: int) -> tuple[list[int], list[int]] | None:
    """Returns the zeros before and after each axis, if to add those is all that a call does."""
    before, after = (ctypes.c_int64 * rank)(), (ctypes.c_int64 * rank)()
    found = _binding().tfops_jax_borders(name.encode(), attributes.encode(), rank, before, after)
    return (list(before), list(after)) if found else None


def _device_count(context: Any) -> int:
    axes = context.module_context.axis_context
    return axes.mesh.size if isinstance(axes, mlir.SPMDAxisContext) else axes.num_devices


def _scratch_shape(
    launch: _Launch, inputs: Sequence[TensorType], device: int, devices: int
) -> tuple[int, ...] | None:
    """XLA splits the scratch as it does the batch, so each row must suffice for any split."""
    if devices == 1:
        size = launch.on(inputs).scratch_bytes(device)
        return (size,) if size else None
    batch, row = inputs[0].shape[0], 0
    for share in {-(-batch // parts) for parts in range(1, devices + 1) if devices % parts == 0}:
        shards = [types.with_batch(each, share) if each.shape[0] else each for each in inputs]
        row = max(row, -(-launch.on(shards).scratch_bytes(device) // share))
    return (batch, row) if row else None


def _along_the_batch(operands: Sequence[Any], results: Sequence[Any]) -> dict[str, Any]:
    """Returns the attributes that let XLA split a call along the batch, and along nothing else."""
    attributes = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": "1"})}
    if not jax.config.jax_use_shardy_partitioner:
        return attributes
    sizes = {"i": operands[0].shape[0]}  # Shardy's factors, which it names i to z, then z_1 on.

    def own_factor(size: int) -> str:
        past_z = len(sizes) - (ord("z") - ord("i"))
        name = f"z_{past_z}" if past_z > 0 else chr(ord("i") + len(sizes))
        sizes[name] = size
        return name

    def factors(tensor: Any) -> str:
        first = "i" if tensor.shape[0] else own_factor(0)  # An extent has no batch.
        return f"[{', '.join([first, *map(own_factor, tensor.shape[1:])])}]"

    mapping = "->".join(f"({', '.join(map(factors, side))})" for side in (operands, results))
    listed = ", ".join(f"{name}={size}" for name, size in sizes.items())
    rule = ir.Attribute.parse(f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>")
    return {**attributes, "sdy.sharding_rule": rule}


_raw_p = Primitive("tfops_raw")
_raw_p.multiple_results = True
_raw_p.def_abstract_eval(_result_types)
batching.primitive_batchers[_raw_p] = _join_samples
mlir.register_lowering(_raw_p, functools.partial(_lower, device=calls.CPU), "cpu")
mlir.register_lowering(_raw_p, functools.partial(_lower, device=_ANY_GPU))
