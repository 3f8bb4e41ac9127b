"""Serves arrays whose types say how they lie on a mesh: with explicit axes, and in `shard_map`."""

from collections.abc import Callable, Sequence

import jax

from tfops._core.arrays import Array
from tfops._core.op import Op, Tensors


def apply(form: Callable[..., Tensors], op: Op, inputs: Tensors) -> Tensors:
    """Returns `form(op, *inputs)`, where `form` need know nothing of meshes."""
    kinds = [jax.typeof(x) for x in inputs]
    mesh = next((kind.sharding.mesh for kind in kinds if not kind.sharding.mesh.empty), None)
    if mesh is None:
        return form(op, *inputs)
    if mesh.manual_axes:
        inputs = _varying_alike(inputs, [kind.manual_axis_type.varying for kind in kinds])
    if not mesh.explicit_axes:
        return form(op, *inputs)
    batches = [k.sharding.spec[0] for spec, k in zip(op.inputs, kinds, strict=True) if spec.batched]
    sharding = jax.NamedSharding(mesh, jax.P(next(filter(None, batches), None)))
    return jax.sharding.auto_axes(
        lambda *arrays: form(op, *arrays), axes=mesh.explicit_axes, out_sharding=sharding
    )(*inputs)


def _varying_alike(inputs: Tensors, axes: Sequence[frozenset[str]]) -> tuple[Array, ...]:
    """An input that devices share must vary like the rest, so that its gradient is summed."""
    every = frozenset().union(*axes)
    return tuple(
        x if own == every else jax.lax.pcast(x, tuple(every - own), to="varying")
        for x, own in zip(inputs, axes, strict=True)
    )
