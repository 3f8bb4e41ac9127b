"""The net's weights: which layers share them, which are frozen, and where their values are."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_layers.caffe._net import fillers
from keras_layers.caffe._net.graph import Graph, with_suggestion
from keras_layers.caffe._options import Options
from keras_layers.caffe._problems import Problem, quote
from keras_layers.caffe._read.blocks import Layer
from keras_layers.caffe._read.schema import enum_name
from keras_layers.caffe._read.weights import StoredLayer, stored_layer
from keras_layers.caffe.layers._base import Shape

_NO_WEIGHTS = (
    "its weights are missing from the weights file (is that truncated, or another net's?); to "
    "start the layer anew, name it in `reinit`, or pass its weights in `blobs`"
)


@dataclass(eq=False)
class Parameter:
    """One learnable blob.

    Attributes:
        users: The layers in use that hold it; several if they give it the same `param { name }`.
        frozen: Whether its `lr_mult` is 0.
        fresh: Whether it starts anew: there is no weights file, or `reinit` names its layer.
        permissive: Whether its users may see it in different shapes.
        stored: Its value in the weights file, the prototxt or `blobs`.
        origin: Which of those, for a message.
        variable: The Keras variable that holds it, once the model is built.
    """

    users: list[Layer] = field(default_factory=list)
    frozen: bool = False
    fresh: bool = False
    permissive: bool = False
    stored: np.ndarray | None = None
    origin: str = "the weights file"
    variable: Any = None

    def fault(self, shape: Shape, filler: Any = None) -> str | None:
        """Why it cannot have a value of `shape`, in which `None` matches any size."""
        if self.stored is None:
            if not self.fresh:
                return "is missing from the weights file"
            return None if filler is None else fillers.fault(filler, shape)
        found = self.stored.shape
        if self.permissive and (
            None in shape or self.stored.size == math.prod(filter(None, shape))
        ):
            return None
        # Legacy blobs have four axes whatever their layer, the spare ones in front.
        rank = max(len(shape), len(found))
        pairs = zip(_with_rank(shape, rank), _with_rank(found, rank), strict=True)
        if all(wanted in (None, size) for wanted, size in pairs):
            return None
        needed = str(shape).replace("None", "?")
        return f"has shape {found} in {self.origin}, but the layer needs {needed}"

    def value(self, shape: tuple[int, ...], filler: Any) -> np.ndarray | None:
        """Its value in Caffe's layout, or `None` to leave the choice to the Keras layer."""
        if self.stored is not None:
            return self.stored.reshape(shape)
        return None if filler is None else fillers.fill(filler, shape)


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


class Parameters:
    """Finds the `Parameter` behind each blob of each layer.

    Args:
        graph: The net.
        file: The weights file's layers, or `None` without a file.
        options: For `reinit` and `blobs`.
        names: The names of all the layers in the prototxt.
    """

    def __init__(
        self, graph: Graph, file: dict[str, StoredLayer] | None, options: Options, names: set[str]
    ) -> None:
        self.problems = [
            Problem(f"`{argument}` names no layer of the net: {with_suggestion(name, names)}")
            for argument, given in (("reinit", options.reinit), ("blobs", options.blobs))
            for name in given
            if name not in names
        ] + [
            Problem(f"`reinit` and `blobs` both name {quote(name)}")
            for name in options.reinit
            if name in options.blobs
        ]
        self._given = options.blobs
        self._has_file = file is not None
        self._reinit = set(options.reinit)
        self._parameters: dict[Hashable, Parameter] = defaultdict(Parameter)
        self._stored: dict[Layer, StoredLayer] = {}
        self._namesakes: dict[str, Layer] = {}

        # A pruned layer counts too: in HDF5 only the first user of a shared blob has a copy.
        layers = [node.layer for node in graph.selected]
        used = {node.layer for node in graph.used}
        for layer in layers:
            for index, spec in enumerate(layer.message.param):
                parameter = self._parameters[self._key(layer, index)]
                parameter.users += [layer] if layer in used else []
                parameter.frozen |= spec.lr_mult == 0
                parameter.fresh |= layer.name in self._reinit
                parameter.permissive |= enum_name(spec, "share_mode") == "PERMISSIVE"
            if layer.name not in self._reinit:
                in_file = (file or {}).get(layer.name)
                self._stored[layer] = in_file or stored_layer(layer.message.blobs)

        # Caffe copies layer after layer, so the file's last copy of a shared blob stands.
        order = {name: position for position, name in enumerate(file or {})}
        for layer in sorted(self._stored, key=lambda layer: order.get(layer.name, -1)):
            for index, blob in self._stored[layer].blobs.items():
                parameter = self._parameters[self._key(layer, index)]
                parameter.stored = None if parameter.fresh else blob
        for layer in layers:
            for index, blob in enumerate(self._given.get(layer.name, ())):
                parameter = self._parameters[self._key(layer, index)]
                parameter.stored, parameter.origin = blob, "`blobs`"

    @staticmethod
    def _key(layer: Layer, index: int) -> Hashable:
        specs = layer.message.param
        return (specs[index].name if index < len(specs) else "") or (layer, index)

    def of(self, layer: Layer, index: int) -> Parameter:
        """The parameter behind one blob of a layer in use."""
        parameter = self._parameters[self._key(layer, index)]
        parameter.users = parameter.users or [layer]
        parameter.fresh |= not self._has_file or layer.name in self._reinit
        parameter.fresh |= layer.name in self._given and parameter.stored is None
        return parameter

    def count(self, layer: Layer) -> int:
        """How many blobs the weights file or `blobs` holds for a layer."""
        in_file = max(self._stored.get(layer, StoredLayer()).blobs, default=-1) + 1
        return max(in_file, len(self._given.get(layer.name, ())))

    def check(self, layer: Layer, wanted: list[tuple[Shape, Any]], complete: bool) -> list[str]:
        """What is wrong with a layer's weights.

        Args:
            layer: The layer.
            wanted: The shape and the filler of each blob that it takes.
            complete: Whether it is known to take no others.
        """
        stored = self._stored.get(layer, StoredLayer())
        given = len(self._given.get(layer.name, ()))
        if stored.faults and given < max(len(wanted), 1):
            return stored.faults
        parameters = [self.of(layer, index) for index in range(len(wanted))]
        if parameters and all(p.stored is None and not p.fresh for p in parameters):
            return [_NO_WEIGHTS]
        faults = [
            f"weight {index} {fault}"
            for index, (shape, filler) in enumerate(wanted)
            if (fault := parameters[index].fault(shape, filler))
        ]
        if wanted and stored.blobs:
            first = self._namesakes.setdefault(layer.name, layer)
            if first is not layer and parameters[0] is not self.of(first, 0):
                faults.append(f"the layer at line {first.line} has this name, and its weights, too")
        count = self.count(layer)
        if complete and count > len(wanted) and (wanted or self._is_sole_owner(layer)):
            origin = "`blobs`" if count == given else "the weights file"
            faults.append(
                f"{origin} has {count} blobs for {quote(layer.name)}, but the layer takes "
                f"{len(wanted)}"
            )
        return faults

    def _is_sole_owner(self, layer: Layer) -> bool:
        """A weightless layer often repeats the name of the layer before it."""
        return sum(other.name == layer.name for other in self._stored) == 1
