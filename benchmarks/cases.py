"""What is timed: the headline cases, and the sweep around them."""

import dataclasses
import math
from collections.abc import Iterable

LAYOUTS = ("channels_last", "channels_first")
ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
# Near 1, so that a wrong sum shows in the check.
LRN_ALPHA = 1.0


@dataclasses.dataclass(frozen=True)
class Case:
    """One op on square images.

    `op` is "lrn", "lrn_within", "max", "avg", "stochastic", "stochastic_inference" or "pad".
    """

    op: str
    channels: int
    side: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    ceil_mode: bool = False
    beta: float = 0.75
    axes: int = 2
    batch: int = 1
    dtype: str = "float32"
    data_format: str = "channels_last"

    @property
    def is_lrn(self) -> bool:
        """Whether the op is LRN, in either region."""
        return self.op.startswith("lrn")

    @property
    def channels_first(self) -> bool:
        """Whether the channels come before the spatial axes."""
        return self.data_format == "channels_first"

    @property
    def name(self) -> str:
        """The op, its settings, and channels × side."""
        if self.is_lrn:
            settings = f"{self.size}" + (f" beta {self.beta}" if self.beta != 0.75 else "")
        elif self.op == "pad":
            settings = f"{self.padding}"
        elif self.size == self.side:
            settings = "global"
        else:
            settings = f"{self.size}/{self.stride}" + " ceil" * self.ceil_mode
            settings += f" pad {self.padding}" if self.padding else ""
        axes = f" {self.axes}-D" if self.axes != 2 else ""
        return f"{self.op} {settings}{axes}, {self.channels}×{self.side}"

    @property
    def output_side(self) -> int:
        """The size of the result along each spatial axis."""
        if self.is_lrn:
            return self.side
        slack = self.side + 2 * self.padding - self.size
        return (-(-slack // self.stride) if self.ceil_mode else slack // self.stride) + 1

    def shape(self, side: int) -> tuple[int, ...]:
        """Returns the shape of a batch of images of this side."""
        sides = (side,) * self.axes
        if self.channels_first:
            return (self.batch, self.channels, *sides)
        return (self.batch, *sides, self.channels)

    def bytes_of(self, side: int) -> int:
        """Returns the size of a batch of images of this side."""
        return math.prod(self.shape(side)) * ITEM_BYTES[self.dtype]

    def floor_bytes(self, *, backward: bool) -> int:
        """Returns the least data that the forward pass, or both passes, must move."""
        forward = self.bytes_of(self.side) + self.bytes_of(self.output_side)
        return 2 * forward + self.is_lrn * self.bytes_of(self.side) if backward else forward

    def filling(self, elements: int) -> "Case":
        """Returns this case at the even batch size that gives about `elements` inputs."""
        pair = 2 * self.channels * self.side**self.axes
        return dataclasses.replace(self, batch=2 * max(round(elements / pair), 1))


HEADLINE = (
    Case("lrn", 96, 55, size=5),
    Case("lrn", 192, 56, size=5),
    Case("max", 64, 112, size=3, stride=2, ceil_mode=True),
    Case("max", 256, 28, size=3, padding=1),
    Case("avg", 64, 112, size=3, stride=2, ceil_mode=True),
    Case("pad", 64, 56, padding=1),
)


def _usual_ops(channels: int, side: int, dtype: str = "float32") -> list[Case]:
    return [
        Case("lrn", channels, side, size=5, dtype=dtype),
        Case("max", channels, side, size=3, stride=2, ceil_mode=True, dtype=dtype),
        Case("avg", channels, side, size=3, stride=2, ceil_mode=True, dtype=dtype),
        Case("pad", channels, side, padding=1, dtype=dtype),
    ]


# The side, and the window's size, stride and padding.
_WINDOWS = (
    (56, 2, 2, 0),
    (54, 3, 3, 0),
    (56, 5, 3, 0),
    (56, 7, 1, 3),
    (7, 7, 7, 0),
    (56, 56, 56, 0),
)

SWEEP = (
    *(case for channels in (3, 20, 100, 1024) for case in _usual_ops(channels, 56)),
    *(case for side in (7, 13, 27) for case in _usual_ops(256, side)),
    *(
        Case(op, 64, side, size, stride, padding)
        for op in ("max", "avg")
        for side, size, stride, padding in _WINDOWS
    ),
    *(Case("lrn", 96, 56, size) for size in (3, 4, 7, 9, 15)),
    Case("lrn", 96, 56, size=5, beta=0.6),
    *(Case("lrn_within", 32, 32, size) for size in (3, 5)),
    *(
        Case(op, 64, side, size, stride, padding, ceil_mode=size == 3 and stride == 2)
        for op in ("stochastic", "stochastic_inference")
        for side, size, stride, padding in (
            (56, 3, 2, 0),
            (27, 3, 2, 0),
            (56, 3, 1, 1),
            (27, 3, 1, 1),
            *_WINDOWS,
        )
    ),
    *_usual_ops(64, 56, "float64"),
    *(Case(op, 64, 1024, 3, 2, ceil_mode=True, axes=1) for op in ("max", "avg")),
    *(
        Case(op, 32, 16, size, 2, ceil_mode=True, axes=3)
        for op in ("max", "avg")
        for size in (2, 3)
    ),
    Case("pad", 64, 1024, padding=1, axes=1),
    Case("pad", 32, 16, padding=1, axes=3),
)


def in_both_layouts(cases: Iterable[Case], **changes: int | str) -> list[Case]:
    """Returns each case in each layout, with other fields changed too."""
    return [
        Case(**{**dataclasses.asdict(case), **changes, "data_format": layout})
        for case in cases
        for layout in LAYOUTS
    ]
