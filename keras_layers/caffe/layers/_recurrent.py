"""Caffe's RNN and LSTM."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_layers.caffe.layers._base import ConfiguredLayer, Shape, register


def weight_shapes(
    cell: str, units: int, features: int, static_features: int | None
) -> dict[str, tuple[int, ...]]:
    """The weights of a recurrent layer, in Caffe's order and shapes."""
    gates = 4 * units if cell == "lstm" else units
    shapes: dict[str, tuple[int, ...]] = {"kernel": (gates, features), "bias": (gates,)}
    if static_features:
        shapes["static_kernel"] = (gates, static_features)
    shapes["recurrent_kernel"] = (gates, units)
    if cell == "rnn":
        shapes |= {"output_kernel": (units, units), "output_bias": (units,)}
    return shapes


@register
class Recurrent(ConfiguredLayer):
    """Runs over `steps` of several streams, unrolled as in Caffe.

    Its inputs are the sequence, `(steps, streams, features)`; the flags, `(steps, streams)`, with 0
    where a sequence begins and 1 where it goes on; if `has_static`, an input for all steps,
    `(streams, features)`; and perhaps the first states, each `(1, streams, units)`, which are
    otherwise zeros. It returns the outputs of all steps, and the last states.

    Args:
        cell: `"lstm"`, with the states h and c, or `"rnn"`, with h.
        units: The size of the output and of each state.
        steps: The length of the sequence.
        has_static: Whether there is an input for all steps.
    """

    _arguments = ("cell", "units", "steps", "has_static")

    def __init__(
        self, cell: str, units: int, steps: int, has_static: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.cell = cell
        self.units = units
        self.steps = steps
        self.has_static = has_static
        self._state_count = 2 if cell == "lstm" else 1

    def build(self, input_shape: Any) -> None:
        static = input_shape[2][1] if self.has_static else None
        for name, shape in weight_shapes(self.cell, self.units, input_shape[0][2], static).items():
            initializer = "zeros" if len(shape) == 1 else "glorot_uniform"
            setattr(self, name, self.add_weight(shape, initializer, name=name))

    def call(self, inputs: Sequence[Any]) -> list[Any]:
        x, flags, *rest = inputs
        if x.shape[0] is not None and x.shape[0] != self.steps:
            raise ValueError(
                f"As in Caffe, this layer takes only sequences of {self.steps} steps; for an "
                f"export, say so in `input_signature`. Received: inputs of shape {tuple(x.shape)}"
            )
        drive = _times(x, self.kernel) + self.bias
        if self.has_static:
            drive = drive + _times(rest.pop(0), self.static_kernel)
        zeros = ops.zeros_like(drive[0, :, : self.units])
        states = [state[0] for state in rest] or [zeros] * self._state_count
        hidden = []
        sequences = (ops.unstack(z, self.steps) for z in (drive, flags[:, :, None]))
        for gates, flag in zip(*sequences, strict=True):
            states = self._step(
                gates + _times(states[0] * flag, self.recurrent_kernel), flag, states
            )
            hidden.append(states[0])
        y = ops.stack(hidden)
        if self.cell == "rnn":
            y = ops.tanh(_times(y, self.output_kernel) + self.output_bias)
        return [y, *(state[None] for state in states)]

    def _step(self, gates: Any, flag: Any, states: list[Any]) -> list[Any]:
        if self.cell == "rnn":
            return [ops.tanh(gates)]
        admit, forget, emit, news = ops.split(gates, 4, axis=1)
        memory = flag * ops.sigmoid(forget) * states[1] + ops.sigmoid(admit) * ops.tanh(news)
        return [ops.sigmoid(emit) * ops.tanh(memory), memory]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> list[Shape]:
        streams = input_shape[0][1]
        return [(self.steps, streams, self.units), *[(1, streams, self.units)] * self._state_count]


def _times(x: Any, kernel: Any) -> Any:
    return ops.matmul(x, ops.transpose(kernel))
