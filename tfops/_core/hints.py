"""The types of the public functions' arguments. NumPy's integers and arrays serve for them too."""

from collections.abc import Sequence
from typing import TypeAlias

Lengths: TypeAlias = int | Sequence[int]
"""An integer for all spatial axes, or one for each."""

OutputSize: TypeAlias = int | Sequence[int | None]
"""Likewise, where None keeps the size of an axis."""

Padding: TypeAlias = int | Sequence[int | Sequence[int]]
"""An integer for all sides, or an integer or a `(before, after)` pair for each spatial axis."""

WindowPadding: TypeAlias = Padding | str
"""Likewise, or `"valid"` or `"same"`."""
