"""Pooling for exported files: the stock 2-D op, which every runtime has a kernel for.

Stock max pooling loses NaN and -inf, so these are right on finite input only.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

from tfops._core import planes, shapes, sliding
from tfops._core.arguments import CHANNELS_LAST
from tfops._core.arrays import Array, ExportArrays, LiteRtArrays
from tfops._core.shapes import Size
from tfops._core.windows import Axis, Window

Margins: TypeAlias = Sequence[tuple[Size, Size]]

_LONGEST_WINDOW = 2**12


def suits(xp: ExportArrays, x: Array, window: Window) -> bool:
    """Tells whether the stock op can do: it takes float32, has no dilation, and pads in full."""
    is_short = max(window.pool_size) <= _LONGEST_WINDOW
    return xp.fits_float32(x) and is_short and not window.is_dilated


def max_pool(xp: ExportArrays, x: Array, window: Window) -> Array:
    """Returns the maximum of each window."""
    return xp.cast_like(_pool(xp, "max", xp.widen(x), window, _is_same(xp.shape(x), window)), x)


def mirrored_max_pool(xp: LiteRtArrays, x: Array, window: Window) -> Array | None:
    """Pads in one op, if it is needed and a mirror shows each window only cells of its own."""
    shape = xp.shape(x)
    if not suits(xp, x, window) or window.padding == "same" or _is_same(shape, window):
        return None
    margins = [axis.margins(shape[dim]) for dim, axis in window.placed()]
    for (dim, axis), pair in zip(window.placed(), margins, strict=True):
        if max(pair) > min(axis.length // 2, shape[dim] if shapes.is_static(shape[dim]) else 1):
            return None
    if not any(map(any, margins)):
        return None
    pairs = shapes.with_spatial_sizes([(0, 0)] * 2, margins, window.data_format)
    unpadded = Window(tuple(Axis(a.length, a.stride) for a in window.axes), window.data_format)
    return _pool(xp, "max", xp.mirror(x, pairs, with_edge=True), unpadded, same=False)


def avg_pool(
    xp: ExportArrays, x: Array, window: Window, count_include_pad: bool, divisor: int | None
) -> Array:
    """Returns the mean of each window, or its sum over `divisor`."""
    shape = xp.shape(x)
    same = _is_same(shape, window) and not (count_include_pad or divisor)
    y = _pool(xp, "avg", xp.widen(x), window, same)
    if divisor:
        y *= window.cells / divisor
    elif not same and any(_overhangs(axis, shape[dim]) for dim, axis in window.placed()):
        y *= window.cells / planes.divisors(xp, shape, window, count_include_pad, y)
    return xp.cast_like(y, x)


def _is_same(shape: Sequence[Size], window: Window) -> bool:
    """Tells whether "same" padding gives these windows, as it often does for ceil mode."""

    def matches(axis: Axis, size: Size) -> bool:
        if axis.stride > axis.length:  # ONNX Runtime shifts "same" windows that leave gaps.
            return False
        same = Axis(axis.length, axis.stride, same=True)
        return axis.same or (shapes.is_static(size) and axis.margins(size) == same.margins(size))

    return all(matches(axis, shape[dim]) for dim, axis in window.placed())


def _repeat_edges(xp: ExportArrays, x: Array, margins: Margins) -> Array:
    """Pads without changing a maximum. A very low constant would ruin a quantized model's range."""
    for dim, (before, after) in enumerate(margins, 1):
        if shapes.is_static(before):
            x = sliding.extend(xp, x, dim, before, after, None)
        else:
            x = sliding.nearest_cells(xp, x, dim, -before, before + xp.shape(x)[dim] + after)
    return x


def _overhangs(axis: Axis, size: Size) -> bool:
    """Tells whether a window may end outside the input."""
    return any(not shapes.is_static(cells) or cells for cells in axis.margins(size))


def _pool(xp: ExportArrays, kind: str, x: Array, window: Window, same: bool) -> Array:
    x = xp.move_channels(x, window.data_format, CHANNELS_LAST)
    axes = list(zip(window.axes, xp.shape(x)[1:-1], strict=True))
    if not same and any(_overhangs(axis, size) for axis, size in axes):
        margins = [axis.margins(size) for axis, size in axes]
        x = (
            _repeat_edges(xp, x, margins)
            if kind == "max"
            else xp.pad(x, [(0, 0), *margins, (0, 0)], 0)
        )
    pool = _pool_volumes if len(axes) == 3 else _pool_images
    return xp.move_channels(pool(xp, kind, x, window.axes, same), CHANNELS_LAST, window.data_format)


def _pool_images(xp: ExportArrays, kind: str, x: Array, axes: Sequence[Axis], same: bool) -> Array:
    return xp.pool(kind, x, [axis.length for axis in axes], [axis.stride for axis in axes], same)


def _pool_volumes(xp: ExportArrays, kind: str, x: Array, axes: Sequence[Axis], same: bool) -> Array:
    """Pools every slice, then across the slices, since LiteRT has no 3-D pooling."""
    batch, depth, *plane, channels = xp.shape(x)
    slices = _pool_images(
        xp, kind, xp.reshape(x, [batch * depth, *plane, channels]), axes[1:], same
    )
    plane = list(xp.shape(slices)[1:3])
    rows = xp.reshape(slices, [batch, depth, math.prod(plane), channels])
    y = _pool_images(xp, kind, rows, [axes[0], Axis(1)], same)
    return xp.reshape(y, [batch, xp.shape(y)[1], *plane, channels])
