"""What `accelerate` prints."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import keras

_HEADINGS = ("Layers", "Type", "Training", "Inference", "Why stock")


class Verdict(NamedTuple):
    """Why a layer keeps its stock op in training and in inference. None means that it does not."""

    layer: keras.Layer
    training: str | None
    inference: str | None
    may_gain: bool


def table(model: keras.Model, verdicts: Sequence[Verdict], caveat: str | None) -> str:
    """Returns a row for each group of layers that have the same type and verdict."""
    count = sum(verdict.training is None for verdict in verdicts)
    title = f"{model.name}: {count} of {len(verdicts)} pooling and padding layers accelerated."
    groups = collections.defaultdict(list)
    for layer, training, inference, _ in verdicts:
        kernels = ("stock" if reason else "native" for reason in (training, inference))
        groups[(type(layer).__name__, *kernels, training or inference or "")].append(layer.name)
    rows = [_HEADINGS, *((_listed(names), *cells) for cells, names in groups.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if groups else []
    if caveat and count:
        lines.append(caveat)
    if not model.built:
        lines.append("The model is not built. If it makes layers then, accelerate it again.")
    return "\n".join([title, *lines])


def undone(model: keras.Model) -> str:
    """Returns the report of `enable=False`."""
    return f"{model.name}: every layer is back on its stock op."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
