"""Average pooling."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfops._core import arguments, planes
from tfops._core.arrays import Array, Arrays, ExportArrays
from tfops._core.framework import Framework, op_function
from tfops._core.op import EXTENT, Node, Op, RawNames, Tensors
from tfops._core.windows import Window
from tfops._ops import pooling, stock_pooling


@op_function
def avg_pool(
    framework: Framework,
    /,
    x: Array,
    pool_size: Any,
    strides: Any = None,
    padding: Any = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    data_format: str = "channels_last",
) -> Array:
    """Takes the mean of each window.

    Args:
        x: A float tensor with 1 to 3 spatial axes.
        pool_size: The window: an integer, or one per spatial axis.
        strides: The step between windows, likewise. None means `pool_size`.
        padding: `"valid"`, `"same"`, an integer, one per axis, or a `(before, after)` pair per
            axis. In 1-D a flat pair means `(before, after)`. Smaller than the window.
        ceil_mode: Whether to keep a last, partial window, unless it starts past the input.
        count_include_pad: Whether the divisor counts the padding, as in Caffe and PyTorch, or the
            real cells only. It never counts the overhang that `ceil_mode` adds.
        data_format: `"channels_last"` or `"channels_first"`.

    Returns:
        The pooled tensor, in the type of `x`.
    """
    x, window = pooling.parse(framework, x, pool_size, strides, padding, ceil_mode, data_format)
    count_include_pad = arguments.flag("count_include_pad", count_include_pad)
    return framework.apply(AvgPool(window, count_include_pad), x)


@dataclasses.dataclass(frozen=True)
class AvgPool(pooling.Pooling):
    """The mean of each window."""

    count_include_pad: bool

    raw_names = RawNames(forward=("TfopsAvgPool",), backward=("TfopsAvgPoolGrad",))
    keeps = (EXTENT,)

    @classmethod
    def from_node(cls, node: Node) -> Op:
        return cls(Window.from_attributes(node.attribute), node.attribute("count_include_pad"))

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {"count_include_pad": self.count_include_pad, **self.window.attributes}

    def pool(self, xp: Arrays, inputs: Tensors) -> Tensors:
        (x,) = inputs
        sums = planes.sum_planes(xp, xp.widen(x), self.window)
        divisors = planes.divisors(xp, xp.shape(x), self.window, self.count_include_pad, sums)
        return (xp.cast_like(sums / divisors, x),)

    def pool_for_export(self, xp: ExportArrays, inputs: Tensors) -> Tensors:
        if not stock_pooling.suits(xp, inputs[0], self.window):
            return self.pool(xp, inputs)
        return (stock_pooling.avg_pool(xp, inputs[0], self.window, self.count_include_pad),)
