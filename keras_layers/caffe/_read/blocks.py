"""A net as its prototxt describes it, in the current syntax."""

from dataclasses import dataclass, field
from typing import Any

from keras_layers.caffe._problems import Problem, quote
from keras_layers.caffe._read.syntax import Field


@dataclass(eq=False)
class Block:
    """A message, with whatever in its text did not fit the schema."""

    message: Any
    line: int
    unknown_fields: list[tuple[str, Field]] = field(default_factory=list)  # by dotted path
    faults: list[tuple[str, int]] = field(default_factory=list)  # text and line

    def problem(self, message: str, line: int | None = None) -> Problem:
        """A problem of this block, at its first line unless another is given."""
        return Problem(message, line=line)

    def syntax_problems(self, with_unknown_fields: bool = True) -> list[Problem]:
        """The bad values, and the unknown fields."""
        problems = [self.problem(*fault) for fault in self.faults]
        if with_unknown_fields:
            for path, unknown in self.unknown_fields:
                problems.append(self.problem(f"unknown field {quote(path)}", unknown.line))
        return problems


class Layer(Block):
    """One layer. Its problems count only if the layer turns out to be in use."""

    @property
    def name(self) -> str:
        return self.message.name

    @property
    def type(self) -> str:
        return self.message.type

    @property
    def bottoms(self) -> list[str]:
        return list(self.message.bottom)

    @property
    def tops(self) -> list[str]:
        return list(self.message.top)

    def problem(self, message: str, line: int | None = None) -> Problem:
        return Problem(message, self.name, line or self.line)


@dataclass
class Net:
    """A whole prototxt. Inputs declared at its top level have become Input layers."""

    path: str
    header: Block
    layers: list[Layer]
