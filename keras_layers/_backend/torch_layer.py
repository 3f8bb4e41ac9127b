"""A shorter way through `Layer.__call__`, since eager Keras on PyTorch is bound by the host."""

from typing import Any

import keras
import torch

from keras_layers._backend.on_torch import OnTorch
from tfops._core.arrays import Array
from tfops._core.framework import DEFINITIONS
from tfops._core.op import Op
from tfops._torch import forms

_is_compiling = torch.compiler.is_dynamo_compiling
_distribution = keras.distribution.distribution
# Where a release of PyTorch lacks this name, `__call__` takes the long way.
_has_global_hooks = getattr(torch.nn.modules.module, "_has_any_global_hook", lambda: True)
_TRAINING = frozenset({"training"})


class _OpFinder(OnTorch):
    def apply(self, op: Op, *inputs: Array) -> Op:
        return op


class RepeatingLayer(keras.layers.Layer):
    """Repeats a call on a like tensor without Keras's checks, which cost more than the op does.

    That needs a first call that has passed them, and nothing that could make the next differ: no
    attribute set since, no mask, hook, activity regularizer or distribution, and no subclass's
    `call`. A layer of ours that takes one tensor, and no `training`, only calls its function.
    """

    _repeat: "_Repeat | None" = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or not self._is_simple(args, kwargs):
            return super().__call__(*args, **kwargs)
        x, repeat = args[0], self._repeat
        like = (x.shape, x.dtype, x.device)
        if repeat is not None and repeat.like == like:
            return forms.apply(repeat.op, x)
        results = super().__call__(x, **kwargs)
        if self._only_calls_its_function(x):
            op = DEFINITIONS[self._function_name](_OpFinder(), x, **self._settings())
            object.__setattr__(self, "_repeat", _Repeat(like, op))
        return results

    def __setattr__(self, name: str, value: Any) -> None:
        if self._repeat is not None:
            object.__setattr__(self, "_repeat", None)
        super().__setattr__(name, value)

    def _is_simple(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return (
            len(args) == 1
            and type(args[0]) is torch.Tensor
            and kwargs.keys() <= _TRAINING
            and args[0].layout is torch.strided
            and not args[0].is_nested
            and getattr(args[0], "_keras_mask", None) is None
            and not (self._forward_hooks or self._forward_pre_hooks or _has_global_hooks())
            and not (self._backward_hooks or self._backward_pre_hooks)
            and _distribution() is None
            and not torch.jit.is_tracing()
        )

    def _only_calls_its_function(self, x: Array) -> bool:
        return (
            type(self).__module__.startswith("keras_layers._")
            and vars(self).keys().isdisjoint(("call", "forward", "_compiled_call_impl"))
            and self.call.__code__.co_argcount == 2
            and self.activity_regularizer is None
            and getattr(self, "_remat_mode", None) is None
            and keras.backend.standardize_dtype(x.dtype) == self.input_dtype
            and all(type(size) is int for size in x.shape)
        )


class _Repeat:
    """Not a tuple, which Keras would search for weights when it saves."""

    def __init__(self, like: tuple[Any, ...], op: Op) -> None:
        self.like, self.op = like, op
