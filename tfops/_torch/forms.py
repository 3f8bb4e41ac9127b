"""Runs an `Op` on PyTorch."""

from typing import Any

from tfops._core import shapes
from tfops._core.arrays import Array
from tfops._core.op import Op
from tfops._torch.arrays import TorchArrays


def apply(op: Op, *inputs: Array) -> Any:
    """Checks the inputs' shapes, and returns `y`, or a tuple if there are several results."""
    op.result_shape([shapes.known(x.shape) for x in inputs])
    results = op.portable(TorchArrays(inputs[0].device), inputs)
    return results[0] if len(results) == 1 else results
