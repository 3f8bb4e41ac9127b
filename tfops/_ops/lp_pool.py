"""Lp pooling."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from tfops._core import arguments, hints, planes
from tfops._core.arrays import Array, Arrays
from tfops._core.framework import Framework, op_function
from tfops._core.onnx import OnnxArrays
from tfops._core.op import Node, Op, RawNames, Tensors
from tfops._core.sliding import State
from tfops._core.windows import Window
from tfops._ops import onnx_pooling, pooling

_LARGEST_EXPONENT = 1e30  # Any larger gives the same, and might not fit a float32.
_NODE_EXPONENTS = (1, 2, 3, 4)  # LpPool forms the powers, and higher ones soon leave float32.
_LARGEST_RATIO = 2.0**60  # Zeros count in the unit 1, whose square in a tiny unit would overflow.


@op_function
def lp_pool(
    framework: Framework,
    /,
    x: hints.TensorLike,
    pool_size: hints.Lengths,
    strides: hints.Lengths | None = None,
    padding: hints.WindowPadding = 0,
    *,
    p: float = 2.0,
    ceil_mode: bool = False,
    dilation_rate: hints.Lengths = 1,
    data_format: str = "channels_last",
) -> hints.Tensor:
    """Takes the norm `sum(|x| ** p) ** (1 / p)` of each window's real cells, as ONNX does.

    No power overflows or vanishes on the way. A cell that holds 0 gets a gradient of 0.

    Args:
        x: Floats, `(batch, *sizes, channels)` or channels first, with 1 to 3 sizes.
        pool_size: The window: an integer, or one per spatial axis.
        strides: The step between windows, likewise. None means `pool_size`.
        padding: `"valid"`, `"same"`, an integer, one per axis, or a `(before, after)` pair per
            axis. In 1-D a flat pair means `(before, after)`. Smaller than the window.
        p: The exponent: finite, and at least 1.
        ceil_mode: Whether to keep a last, partial window, unless it starts past the input.
        dilation_rate: The step between a window's cells: an integer, or one per spatial axis. The
            window then spans `(pool_size - 1) * dilation_rate + 1` cells.
        data_format: `"channels_last"` or `"channels_first"`.

    Returns:
        `(batch, *windows, channels)` or channels first, in the type of `x`.

    Example:
        >>> x = np.float32([3, -4, 0, 2]).reshape(1, 4, 1)
        >>> np.ravel(tfops.lp_pool(x, 2)).tolist()
        [5.0, 2.0]
    """
    settings = pool_size, strides, padding, ceil_mode, data_format, dilation_rate
    x, window = pooling.parse(framework, x, *settings)
    return framework.apply(LpPool(window, min(parse_exponent(p), _LARGEST_EXPONENT)), x)


@dataclasses.dataclass(frozen=True)
class LpPool(pooling.Pooling):
    """The norm of each window.

    The portable form describes a run of cells by its largest magnitude, a constant that cancels,
    and by the sum of the powers of its cells in that unit.
    """

    p: float

    raw_names = RawNames(forward=("TfopsLpPool",), backward=("TfopsLpPoolGrad",))
    keeps = ("x",)
    curved = True
    has_tangent = False

    @classmethod
    def from_node(cls, node: Node) -> Op:
        return cls(Window.from_attributes(node.attribute), float(node.attribute("p")))

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {"p": repr(self.p), **self.window.attributes}

    def pool(self, xp: Arrays, inputs: Tensors) -> Tensors:
        (x,) = inputs
        wide = xp.widen(x)
        magnitudes = xp.where(
            wide == 0, xp.stop_gradient(abs(wide)), xp.where(wide < 0, -wide, wide)
        )
        if self.p == 1:
            return (xp.cast_like(planes.sum_planes(xp, magnitudes, self.window), x),)
        if xp.is_for_finite_input:
            return (xp.cast_like(self._norms(xp, wide), x),)
        # NaN and inf join only now, so that they spoil no gradient outside their own windows.
        finite = magnitudes < math.inf
        y = self._norms(xp, xp.where(finite, wide, 0))
        spoilers = xp.where(~finite, xp.stop_gradient(magnitudes), 0)
        spoiled = planes.sum_planes(xp, spoilers, self.window)
        sums = planes.sum_planes(xp, magnitudes, self.window)
        y = xp.where(spoiled == 0, y, sums * xp.where(spoiled != 0, spoiled, 1))
        return (xp.cast_like(y, x),)

    def as_onnx(self, xp: OnnxArrays, inputs: Tensors) -> Tensors | None:
        (x,), window = inputs, self.window
        first, settings = onnx_pooling.prepared(xp, x, window, 0.0)
        if settings is None or self.p not in _NODE_EXPONENTS:
            return None
        if window.is_dilated and not xp.has_opset(18):
            return None
        shape = onnx_pooling.result_shape(xp, x, window)
        y = xp.node("LpPool", first, shape=shape, p=int(self.p), **settings)
        return (xp.in_layout(y, window.data_format),)

    def check_quantizable(self) -> None:
        if self.p != 1:  # A divisor could round to 0, and without it the powers lose the cells.
            raise ValueError(
                "With a `representative_dataset`, Lp pooling needs `p=1`: the powers do not fit "
                f"8 bits. {arguments.received('p', self.p)}"
            )

    def _norms(self, xp: Arrays, x: Array) -> Array:
        largest = abs(xp.stop_gradient(x))
        ratios = x / _unit(xp, largest)
        if self.p == 2:  # The one power that has a second derivative at 0 other than 0.
            powers = ratios * ratios
        else:
            powers = xp.where(largest > 0, abs(xp.where(largest > 0, ratios, 1)) ** self.p, 0)

        def join(a: State, b: State) -> State:
            largest = xp.where(a[0] > b[0], a[0], b[0])
            return largest, self._in_unit(xp, a, largest) + self._in_unit(xp, b, largest)

        largest, sums = planes.reduce_planes(xp, (largest, powers), self.window, join, 0)
        return largest * xp.where(largest > 0, sums, 1) ** (1 / self.p)

    def _in_unit(self, xp: Arrays, run: State, largest: Array) -> Array:
        own, sums = run
        if self.p != 2:
            return sums * (own / _unit(xp, largest)) ** self.p
        ratio = _unit(xp, own) / _unit(xp, largest)
        ratio = xp.where(ratio < _LARGEST_RATIO, ratio, 0)
        return sums * (ratio * ratio)


def parse_exponent(p: Any) -> float:
    """Checks `p`."""
    if (exponent := arguments.finite("p", p, signed=True)) < 1:
        raise ValueError(f"`p` must be at least 1. {arguments.received('p', p)}")
    return exponent


def _unit(xp: Arrays, largest: Array) -> Array:
    return xp.where(largest > 0, largest, 1)
