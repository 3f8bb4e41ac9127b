"""Runs an `Op` on PyTorch, as native kernels or as its portable form."""

from typing import Any

import torch
from torch.utils.module_tracker import ModuleTracker

from tfops._core import kernels, shapes
from tfops._core.arrays import Array
from tfops._core.op import Op, Tensors
from tfops._torch import binding, onnx, recompute
from tfops._torch.arrays import TorchArrays

_TRACKER = ModuleTracker()


def apply(op: Op, *inputs: Array) -> Any:
    """Checks the inputs' shapes, and returns `y`, or a tuple if there are several results."""
    if torch.compiler.is_dynamo_compiling():  # It could not take the call whole, and looks inside.
        return torch.compiler.disable(apply)(op, *inputs)
    x = inputs[0]
    if len(inputs) > 1:
        inputs = tuple([each if each.device == x.device else each.to(x.device) for each in inputs])
    results = None
    if x.is_floating_point() and not (is_exporting() or _wants_portable(op, x)):
        native = binding.native_on("cpu" if x.is_cpu else "cuda" if x.is_cuda else x.device.type)
        results = native and native.run(op, inputs)
    if not results:
        results = _portable(op, inputs)  # It makes the checks, even where nodes take its place.
        if (xp := onnx.current(x)) is not None:
            results = xp.in_float32(op.as_onnx, inputs) or results
    return results[0] if len(results) == 1 else results


def is_exporting() -> bool:
    """Tells whether the ops are being recorded for a program that runs without this package."""
    return kernels.wants_export.get() or torch.jit.is_tracing() or torch.compiler.is_exporting()


def _wants_portable(op: Op, x: Array) -> bool:
    """A checkpoint must repeat a call in its first form, on a thread that `portable()` misses."""
    wanted = kernels.wants_portable.get()
    if wanted or _TRACKER.is_bw:
        for run in recompute.passes():
            call, portable_calls = f"{op} {x.shape}", run.store.setdefault("tfops_portable", set())
            if run.is_repeat:
                return call in portable_calls
            if wanted:
                portable_calls.add(call)
    return wanted


def _portable(op: Op, inputs: Tensors) -> Tensors:
    op.result_shape([shapes.known(x.shape) for x in inputs])
    device = inputs[0].device
    if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
        with torch.autocast(device.type, enabled=False):  # The kernels keep the type too.
            return op.portable(TorchArrays(device), inputs)
    return op.portable(TorchArrays(device), inputs)
