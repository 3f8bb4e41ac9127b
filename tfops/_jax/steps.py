"""An op's forward pass and its two linear maps, each in native and in portable form.

Which form runs is decided only when a program is lowered: JAX exports the same trace that it runs.
"""

import abc
import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from tfops._core import shapes
from tfops._core.arrays import Array
from tfops._core.op import EXTENT, Op, Raw, Tensors
from tfops._jax import custom_call, portable, types
from tfops._jax.arrays import ARRAYS
from tfops._library.calls import TensorType


@dataclasses.dataclass(frozen=True)
class Step(abc.ABC):
    """A function of tensors that belongs to `op`, whose inputs have the types `inputs`."""

    op: Op
    inputs: tuple[TensorType, ...]

    @abc.abstractmethod
    def result_types(self) -> tuple[TensorType, ...]:
        """Returns the types of the results."""

    @abc.abstractmethod
    def native(self, *operands: Array) -> Tensors:
        """Returns the results. It must be traced in JAX's 64-bit mode."""

    @abc.abstractmethod
    def portable(self, *operands: Array) -> Tensors:
        """Returns the results, made of stock operations."""

    @property
    def batchwise(self) -> bool:
        """Whether all operands and results have one batch axis, with independent samples."""
        return all(spec.batched for spec in self.op.inputs)

    def repeated(self, times: int) -> "Step":
        """Returns the step for a batch that is so many times as large."""
        inputs = tuple(types.with_batch(each, times * each.shape[0]) for each in self.inputs)
        return dataclasses.replace(self, inputs=inputs)

    @property
    def _raw(self) -> Raw:
        return functools.partial(custom_call.raw, self.batchwise)

    @property
    def _y_type(self) -> TensorType:
        shape: Any = self.op.result_shape([each.shape for each in self.inputs])
        return TensorType(self.inputs[0].dtype, tuple(shape))


@dataclasses.dataclass(frozen=True)
class Forward(Step):
    """From the inputs to the results and, with `keep`, any tensor made for the derivatives."""

    keep: bool = False

    def result_types(self) -> tuple[TensorType, ...]:
        return _forward_types(self, jax.dtypes.canonicalize_dtype("int64").name)

    def native(self, *operands: Array) -> Tensors:
        op, made = self.op, self.keep and made_for_derivatives(self.op)
        outputs = op.forward(ARRAYS, self._raw, operands, keep=bool(made))
        if not made:
            return outputs[: op.result_count]
        kept = op.kept(ARRAYS, self._raw, operands, outputs)
        return *outputs[: op.result_count], kept[op.keeps.index(made)]

    def portable(self, *operands: Array) -> Tensors:
        results = portable.apply(self.op, *operands)
        unread = self.result_types()[len(results) :]  # Portable derivatives start from the inputs.
        return *results, *(jnp.zeros(shape, dtype) for dtype, shape in unread)


@dataclasses.dataclass(frozen=True)
class Linear(Step):
    """From the inputs' tangents to that of `y` or, if `backward`, from `dy` to their gradients.

    Those are the first operands. The tensors that `held` names follow, as in `Op.keeps`.
    """

    held: tuple[str, ...]
    backward: bool = False

    def transposed(self) -> "Linear":
        """Returns the other of the two maps."""
        return dataclasses.replace(self, backward=not self.backward)

    def split(self, operands: Tensors) -> tuple[Tensors, Tensors]:
        """Returns the operands in which the map is linear, and the held ones."""
        count = len(operands) - len(self.held)
        return tuple(operands[:count]), tuple(operands[count:])

    def result_types(self) -> tuple[TensorType, ...]:
        return self.inputs[: self.op.differentiable_count] if self.backward else (self._y_type,)

    def native(self, *operands: Array) -> Tensors:
        if not (self.backward or self.op.has_tangent):
            return self.portable(*operands)
        op, (varied, held) = self.op, self.split(operands)
        known = dict(zip(self.held, held, strict=True))
        # The extent holds only sizes, and so is no operand.
        outputs = (known.get("y"), *[known.get(made_for_derivatives(op))] * op.result_count)
        kept = op.kept(ARRAYS, self._raw, self._inputs(operands), outputs)
        if self.backward:
            return op.backward(self._raw, varied[0], kept)
        if is_linear(op) or not self.batchwise or 0 in self.inputs[0].shape:
            return (op.tangent(ARRAYS, self._raw, varied, kept),)
        return (self._tangent_by_sample(varied, kept),)

    def portable(self, *operands: Array) -> Tensors:
        op, (varied, _) = self.op, self.split(operands)
        if not is_linear(op) and op.inputs[0].name not in self.held:
            raise NotImplementedError(
                "This derivative belongs to an eager call of the native kernels, and has no "
                "portable form. Take it inside the function that is exported, or make that call "
                "inside `tfops.portable()`."
            )
        inputs, count = self._inputs(operands), op.differentiable_count

        def y_of(*sources: Array) -> Array:
            return portable.apply(op, *sources, *inputs[count:])[0]

        if self.backward:
            return jax.vjp(y_of, *inputs[:count])[1](varied[0])
        return (jax.jvp(y_of, inputs[:count], varied)[1],)

    def _tangent_by_sample(self, tangents: Tensors, kept: Tensors) -> Array:
        """Such a tangent gathers cells. XLA splits a gather only if it is seen to keep samples."""
        axes = tuple(None if name == EXTENT else 0 for name in self.op.keeps)

        def of_sample(tangents: Tensors, kept: Tensors) -> Array:
            kept = tuple(x if axis is None else x[None] for x, axis in zip(kept, axes, strict=True))
            return self.op.tangent(ARRAYS, self._raw, tuple(x[None] for x in tangents), kept)[0]

        return jax.vmap(of_sample, (0, axes))(tangents, kept)

    def _inputs(self, operands: Tensors) -> Tensors:
        """Returns the op's inputs, with zeros for those whose values the map does not need."""
        known = dict(zip(self.held, self.split(operands)[1], strict=True))
        return tuple(
            known[spec.name] if spec.name in known else jnp.zeros_like(operands[0], *tensor)
            for spec, tensor in zip(self.op.inputs, self.inputs, strict=True)
        )


def made_for_derivatives(op: Op) -> str:
    """Returns the name of the kept tensor that is no input and no result, or ""."""
    others = {*(spec.name for spec in op.inputs), "y", EXTENT}
    return next((name for name in op.keeps if name not in others), "")


def is_linear(op: Op) -> bool:
    """Tells whether the derivatives are the same at any value of the differentiable inputs."""
    return set(op.keeps) <= {EXTENT, *(spec.name for spec in op.inputs if not spec.differentiable)}


@functools.lru_cache(maxsize=1024)
def _forward_types(step: Forward, index_dtype: str) -> tuple[TensorType, ...]:
    with jax.enable_x64(True):
        operands = [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in step.inputs]
        results = types.of(jax.eval_shape(step.native, *operands))
    if any(dtype == "int64" for dtype, _ in results):
        _check_index_range(step, index_dtype)
    return tuple(
        TensorType(index_dtype if dtype == "int64" else dtype, shape) for dtype, shape in results
    )


def _check_index_range(step: Forward, index_dtype: str) -> None:
    shape = step.inputs[0].shape
    cells = math.prod(shapes.spatial_sizes(shape, step.op.attributes["data_format"]))
    if cells - 1 > jnp.iinfo(index_dtype).max:
        raise ValueError(
            f"`x` has more cells in a channel than {index_dtype} can number. Turn on "
            f"`jax_enable_x64`. Received: x of shape {shape}"
        )
