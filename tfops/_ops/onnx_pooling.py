"""A window as the attributes of ONNX's pooling nodes.

Ceil mode is written as more padding at the end. ONNX's own `ceil_mode` has changed its meaning, and
runtimes disagree on the last window and on its divisor.
"""

from collections.abc import Sequence
from typing import Any

from tfops._core import onnx, shapes
from tfops._core.arrays import Array
from tfops._core.onnx import OnnxArrays
from tfops._core.shapes import Size
from tfops._core.windows import Pairs, Window

_LONGEST_SPAN = 2**12


def margins(xp: OnnxArrays, x: Array, window: Window) -> Pairs | None:
    """Returns the cells that the windows cover around `x`. None: they depend on a free size."""
    pairs = []
    for dim, axis in window.placed():
        size = xp.shape(x)[dim]
        if axis.span == 1:
            pairs.append((0, 0))
        elif axis.same and axis.stride > 1 and not shapes.is_static(size):
            return None
        else:
            pairs.append(axis.margins(size))
    return tuple(pairs)


def attributes(window: Window, pads: Pairs | None) -> dict[str, Any] | None:
    """Returns a node's attributes, or None if ONNX Runtime would refuse them or get them wrong."""
    if any(axis.span > _LONGEST_SPAN for axis in window.axes):
        return None
    settings: dict[str, Any] = {"kernel_shape": window.pool_size, "strides": window.strides}
    if pads is None:
        # It shifts "same" windows that leave gaps, and pads dilated ones as if they were not.
        if window.is_dilated or any(axis.stride > axis.length for axis in window.axes):
            return None
        return settings | {"auto_pad": "SAME_UPPER"}
    if exceeds(window, pads):
        return None
    rates = {"dilations": window.dilation_rate} if window.is_dilated else {}
    return settings | rates | {"pads": onnx.flat_pads(pads)}


def exceeds(window: Window, pads: Pairs) -> bool:
    """Tells whether some padding is as long as the window without its gaps, which is refused."""
    return any(max(pair) >= length for pair, length in zip(pads, window.pool_size, strict=True))


def padded(xp: OnnxArrays, x: Array, pads: Pairs, value: float) -> Array:
    """Pads images that have their channels first."""
    return xp.pad_node(x, [(0, 0), (0, 0), *pads], "constant", value)


def result_shape(xp: OnnxArrays, x: Array, window: Window) -> Sequence[Size]:
    """Returns the shape that pooling gives `x`, with the channels first."""
    shape = window.pooled_sizes(xp.shape(x))
    channels = shape[shapes.channel_axis(window.rank, window.data_format)]
    return (shape[0], channels, *shapes.spatial_sizes(shape, window.data_format))


def prepared(
    xp: OnnxArrays, x: Array, window: Window, neutral: float
) -> tuple[Array, dict[str, Any] | None]:
    """Returns a node's input and attributes. Padding that it cannot hold is added as `neutral`."""
    pads, first = margins(xp, x, window), xp.channels_first(x, window.data_format)
    if pads is not None and exceeds(window, pads):
        return padded(xp, first, pads, neutral), attributes(window, ((0, 0),) * len(pads))
    return first, attributes(window, pads)
