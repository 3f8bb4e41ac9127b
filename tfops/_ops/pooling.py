"""What the kinds of pooling share: a window, and the derivatives of picking a cell in it."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfops._core import dtypes, planes, shapes, sliding, windows
from tfops._core.arrays import Array, Arrays, ExportArrays
from tfops._core.framework import Framework
from tfops._core.op import EXTENT, Node, Op, Raw, Tensors
from tfops._core.shapes import Shape, Size
from tfops._core.windows import Axis, Window

GRADIENT_FROM_OFFSETS = "TfopsPoolGradFromOffsets"
INDICES_FROM_OFFSETS = "TfopsPoolIndices"

_MOST_CELLS_FOR_BYTE_OFFSETS = 255  # One more value stands for "no cell".


def parse(
    framework: Framework,
    x: Any,
    pool_size: Any,
    strides: Any,
    padding: Any,
    ceil_mode: Any,
    data_format: Any,
    dilation_rate: Any = 1,
    types: dtypes.Types = dtypes.FLOATS,
) -> tuple[Array, Window]:
    """Returns the checked input, of known rank, and the window."""
    x, rank = framework.images("x", x, pool_size, strides, padding, dilation_rate, types=types)
    settings = pool_size, strides, padding, ceil_mode, data_format, dilation_rate
    return x, windows.parse_window(rank, *settings)


@dataclasses.dataclass(frozen=True)
class Pooling(Op):
    """An op that gives one value for each place of a window."""

    window: Window

    dilates: ClassVar[bool] = True
    """Whether its raw ops have a `dilation_rate`."""

    @abc.abstractmethod
    def pool(self, xp: Arrays, inputs: Tensors) -> Tensors:
        """The portable form, where at least one window fits."""

    def pool_for_export(self, xp: ExportArrays, inputs: Tensors) -> Tensors:
        """The export form, likewise."""
        return self.pool(xp, inputs)

    @classmethod
    def from_node(cls, node: Node) -> Op:
        return cls(Window.from_attributes(node.attribute, dilates=cls.dilates))

    @property
    def attributes(self) -> Mapping[str, Any]:
        return self.window.attributes

    @property
    def rank(self) -> int:
        return self.window.rank

    def result_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return windows.pooled_shape(self.window, input_shapes[0])

    def portable(self, xp: Arrays, inputs: Tensors) -> Tensors:
        x, shape = inputs[0], xp.shape(inputs[0])
        problem = f"No window fits `x`. Received: {self.window.describe()}, x of shape"
        for dim, axis in self.window.placed():
            if not shapes.is_static(shape[dim]):
                fits = xp.as_addresses(shapes.at_most(shape[dim], axis.count(shape[dim]))) > 0
                x = xp.require_fit(x, fits, "no_window_fits_x", problem)
                if axis.dilation > 1:
                    x = self._require_real_cells(xp, x, axis, shape[dim])
        return self.pool(xp, (x, *inputs[1:]))

    def exported(self, xp: ExportArrays, inputs: Tensors) -> Tensors:
        results = self.pool_for_export(xp, inputs)
        shape = shapes.known(xp.shape(inputs[0]))
        if self.window.padding != "same" or None not in shapes.spatial_sizes(
            shape, self.window.data_format
        ):
            return results
        # Converters infer shapes anew, and would lose the channels behind a computed padding.
        known = self.result_shape([shape])
        return tuple(
            xp.reshape(y, [j if i is None else i for i, j in zip(known, xp.shape(y), strict=True)])
            for y in results
        )

    def _require_real_cells(self, xp: Arrays, x: Array, axis: Axis, size: Size) -> Array:
        if shapes.is_static(pinned := xp.pinned(size, axis.dilation)):
            filled = not axis.misses(pinned)
        else:
            filled = xp.max(-sliding.real_cells(xp, axis, size)[1], 0)[0] < 0
        problem = f"{windows.NO_REAL_CELL} Received: {self.window.describe()}, x of shape"
        return xp.require_fit(x, filled, "a_window_holds_no_cell_of_x", problem)


class Picking(Pooling):
    """Pooling that picks one cell of each window, and keeps only its offset for the derivatives."""

    keeps = ("offsets", EXTENT)

    def pick(self, raw: Raw, name: str, inputs: Tensors) -> Tensors:
        """Runs a raw op that gives `y` and the offsets, in the smallest type that holds them."""
        small = self.window.cells <= _MOST_CELLS_FOR_BYTE_OFFSETS
        return raw(name, *inputs, Toffset="uint8" if small else "int64", **self.attributes)

    def backward(self, raw: Raw, dy: Array, kept: Tensors) -> Tensors:
        return raw(GRADIENT_FROM_OFFSETS, dy, *kept, **self.window.attributes)

    def tangent(self, xp: Arrays, raw: Raw, tangents: Tensors, kept: Tensors) -> Array:
        (indices,), (dx,) = raw(INDICES_FROM_OFFSETS, *kept, **self.window.attributes), tangents
        return xp.cast_like(
            planes.take_cells(xp, xp.widen(dx), indices, self.window.data_format), dx
        )
