"""The arguments of `load` and `inspect`, checked."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from keras_layers.caffe.layers._base import Shape

DATA_FORMATS = ("channels_last", "channels_first")
PHASES = ("test", "train")

Names = str | Iterable[str]
InputShape = Sequence[int | None] | Mapping[str, Sequence[int | None]]
Converter = Callable[..., Any]


@dataclass(frozen=True)
class Options:
    """What the caller asked for. In `input_shapes`, the key `None` stands for the only input."""

    data_format: str
    input_shapes: dict[str | None, Shape]
    outputs: list[str] | None
    reinit: list[str]
    custom_layers: dict[str, Converter]
    phase: str
    stages: list[str]
    level: int | None
    shapes_hold_batch: bool = False  # otherwise each shape's length tells


def checked_options(
    data_format: str = "channels_last",
    input_shape: InputShape | None = None,
    outputs: Names | None = None,
    reinit: Names | None = None,
    custom_layers: Mapping[str, Converter] | None = None,
    phase: str = "test",
    stages: Names | None = None,
    level: int | None = None,
) -> Options:
    """Raises a TypeError or ValueError that names the argument at fault."""
    check_choice("data_format", data_format, DATA_FORMATS)
    phase = phase.lower() if isinstance(phase, str) else phase
    check_choice("phase", phase, PHASES)
    if level is not None and not _is_integer(level):
        _refuse(TypeError, "level", "be an integer", level)
    custom_layers = {} if custom_layers is None else custom_layers
    if not isinstance(custom_layers, Mapping) or not all(map(callable, custom_layers.values())):
        _refuse(TypeError, "custom_layers", "map layer types to functions", custom_layers)
    output_names = None if outputs is None else _names("outputs", outputs)
    if output_names == []:
        _refuse(ValueError, "outputs", "name at least one blob", outputs)
    shapes: dict[str | None, Shape] = {}
    if isinstance(input_shape, Mapping):
        shapes = {name: _shape(shape) for name, shape in input_shape.items()}
    elif input_shape is not None:
        shapes = {None: _shape(input_shape)}
    return Options(
        data_format=data_format,
        input_shapes=shapes,
        outputs=output_names,
        reinit=_names("reinit", reinit),
        custom_layers=dict(custom_layers),
        phase=phase,
        stages=_names("stages", stages),
        level=level,
    )


def check_choice(argument: str, value: Any, choices: Sequence[str]) -> None:
    """Raises unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        _refuse(ValueError, argument, f"be one of {list(choices)}", value)


def _refuse(error: type[Exception], argument: str, rule: str, value: Any) -> NoReturn:
    raise error(f"`{argument}` must {rule}. Received: {argument}={value!r:.200}")


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _names(argument: str, value: Names | None) -> list[str]:
    if value is None:
        return []
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        _refuse(TypeError, argument, "be a list of names", value)
    return list(dict.fromkeys(map(str, names)))


def _shape(value: Any) -> Shape:
    if not isinstance(value, Iterable) or not all(n is None or _is_integer(n) for n in value):
        _refuse(TypeError, "input_shape", "be a tuple of integers or None", value)
    if any(size is not None and size < 1 for size in value):
        _refuse(ValueError, "input_shape", "hold sizes of at least 1", value)
    return tuple(None if size is None else int(size) for size in value)
