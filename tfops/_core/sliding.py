"""Reduces sliding windows along one axis, in few steps however long the windows are."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tfops._core import shapes
from tfops._core.arrays import Array, Arrays
from tfops._core.shapes import Size
from tfops._core.windows import Axis

State: TypeAlias = tuple[Array, ...]
"""Arrays of one shape that describe a run of cells, such as its maximum and where that lies."""

Combine: TypeAlias = Callable[[State, State], State]
"""Describes two adjacent runs, given in order, as one. It must be associative."""

_LONGEST_SLICED_WINDOW = 9
_MOST_PLAIN_TERMS = 256  # As in the kernels: a plain sum of more loses too many digits.
_WIDEST_PADDING = 2**20


class Runs(NamedTuple):
    """Runs of cells along one axis, as vectors of where each starts and how many cells it has."""

    first: Array
    lengths: Array
    longest: int
    """A bound on the lengths."""

    step: int = 1
    """The distance between the cells of a run."""


def reduce_windows(
    xp: Arrays, state: State, dim: int, axis: Axis, combine: Combine, neutral: float | None
) -> State:
    """Combines the real cells of each window along `dim`, in order.

    `neutral` is a value that changes no result. None says that a repeated cell changes none.
    """
    size = xp.shape(state[0])[dim]
    slices_match = shapes.is_static(size) or not xp.compares_unknown_sizes
    if slices_match and axis.dilation == 1 and axis.length <= _LONGEST_SLICED_WINDOW:
        cells = [_cells_by_slicing(xp, x, dim, axis, neutral) for x in state]
        return functools.reduce(combine, zip(*cells, strict=True))
    if neutral is not None and axis.length > _MOST_PLAIN_TERMS and axis.span <= _WIDEST_PADDING:
        # Windows that the edge cuts short would all start on one cell, whose gradient the framework
        # would then add up plainly.
        state = tuple(_padded(xp, x, dim, axis, neutral) for x in state)
        axis = Axis(axis.length, axis.stride, dilation=axis.dilation)
        size = xp.shape(state[0])[dim]
    longest = min(axis.length, size) if shapes.is_static(size) else axis.length
    runs = Runs(*real_cells(xp, axis, size), longest, axis.dilation)
    return reduce_runs(xp, state, dim, runs, combine)


def sum_windows(xp: Arrays, x: Array, dim: int, axis: Axis) -> Array:
    """Sums each window along `dim`. No cell outside a window takes part in its sum."""
    size = xp.shape(x)[dim]
    dense = axis.dilation == 1
    if dense and shapes.is_static(size) and axis.count(size) == 1 and axis.length >= size:
        return long_sum(xp, xp.slice(x, dim, 0, axis.length - axis.padding(size)[0]), dim)
    return reduce_windows(xp, (x,), dim, axis, lambda a, b: (a[0] + b[0],), 0.0)[0]


def long_sum(xp: Arrays, x: Array, dim: int) -> Array:
    """Like `xp.sum`. Where a known size is too large for a plain sum, it adds halves first."""
    cells = xp.shape(x)[dim]
    while shapes.is_static(cells) and cells > _MOST_PLAIN_TERMS:
        x, cells = extend(xp, x, dim, 0, cells % 2, 0.0), (cells + 1) // 2
        x = xp.slice(x, dim, 0, cells) + xp.slice(x, dim, cells, None)
    return xp.sum(x, dim)


def window_starts(xp: Arrays, axis: Axis, size: Size) -> Array:
    """Returns where each window starts, which is negative in the padding."""
    return xp.arange(axis.count(size)) * axis.stride - axis.padding(size)[0]


def real_cells(xp: Arrays, axis: Axis, size: Size) -> tuple[Array, Array]:
    """Returns the first real cell of each window, and how many it has."""
    starts = window_starts(xp, axis, size)
    skipped = cells_before(xp, axis, starts, 0)
    return starts + skipped * axis.dilation, cells_before(xp, axis, starts, size) - skipped


def cells_before(xp: Arrays, axis: Axis, starts: Array, end: Size) -> Array:
    """Returns how many cells of each window lie before the position `end`."""
    distance = xp.clip(end - starts, 0, axis.span)
    return distance if axis.dilation == 1 else (distance + (axis.dilation - 1)) // axis.dilation


def _cells_by_slicing(
    xp: Arrays, x: Array, dim: int, axis: Axis, neutral: float | None
) -> list[Array]:
    """Returns, for each cell of the window, its values in all the windows."""
    padded, most = _padded(xp, x, dim, axis, neutral), axis.length - 1
    return [xp.slice(padded, dim, i, i - most or None, axis.stride) for i in range(axis.length)]


def _padded(xp: Arrays, x: Array, dim: int, axis: Axis, neutral: float | None) -> Array:
    """Extends `x` so that the windows are all those that fit."""
    size, most = xp.shape(x)[dim], axis.span - 1
    before, after = axis.margins(size)
    if shapes.is_static(before):
        return extend(xp, x, dim, before, after, neutral)
    padded = extend(xp, x, dim, most, most, neutral)
    return xp.slice(padded, dim, most - before, most + size + after)


def nearest_cells(xp: Arrays, x: Array, dim: int, start: Size, count: Size) -> Array:
    """Returns `count` cells from `start` on, with the nearest cell for each one outside `x`.

    For a free size: XLA crashes on the gradient of a concatenation of such a size in a branch.
    """
    return xp.take(x, xp.clip(xp.arange(count) + start, 0, xp.shape(x)[dim] - 1), dim)


def extend(xp: Arrays, x: Array, dim: int, before: int, after: int, value: float | None) -> Array:
    """Adds cells along `dim` that hold `value`, or for None repeat the nearest cell."""
    if not before and not after:
        return x
    if value is None and not shapes.is_static(size := xp.shape(x)[dim]):
        return nearest_cells(xp, x, dim, -before, before + size + after)
    if value is None:
        first, last = xp.slice(x, dim, 0, 1), xp.slice(x, dim, -1, None)
        return xp.concatenate([first] * before + [x] + [last] * after, dim)
    return xp.pad(x, [(before, after) if i == dim else (0, 0) for i in range(len(x.shape))], value)


def reduce_runs(xp: Arrays, state: State, dim: int, runs: Runs, combine: Combine) -> State:
    """Combines each run along `dim` from one piece of 1, 2, 4, ... cells per set bit of its length.

    A run of length 0 gives its `first` cell.
    """
    rank = len(state[0].shape)

    def select(condition: Array, chosen: State, otherwise: State) -> State:
        mask = xp.along(condition, dim, rank)
        return tuple(xp.where(mask, a, b) for a, b in zip(chosen, otherwise, strict=True))

    def rotate(x: Array, cells: int) -> Array:
        if not shapes.is_static(size := xp.shape(x)[dim]):
            return nearest_cells(xp, x, dim, cells, size)
        return xp.concatenate([xp.slice(x, dim, cells, None), xp.slice(x, dim, 0, cells)], dim)

    # pieces[i] describes `width` cells from i on. Those that wrap round are never selected.
    pieces = state
    result = tuple(xp.take(x, runs.first, dim) for x in pieces)
    for bit in range(1, runs.longest.bit_length()):
        width = 1 << bit
        pieces = combine(pieces, tuple(rotate(x, width // 2 * runs.step) for x in pieces))
        covered, wanted = runs.lengths % width, runs.lengths // width % 2 > 0
        positions = runs.first + xp.where(wanted, covered, 0) * runs.step
        piece = tuple(xp.take(x, positions, dim) for x in pieces)
        result = select(wanted, select(covered > 0, combine(result, piece), piece), result)
    return result
