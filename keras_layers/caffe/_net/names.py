"""Caffe's names as Keras names, which cannot hold a `/`.

On PyTorch, the name of a layer with weights cannot hold a `.` either. `dot` stands for that.
"""

import hashlib
import re
import types
from collections.abc import Iterable
from typing import Any

import keras

_LONGEST = 200


def plain_name(name: str, dot: str = ".") -> str:
    """The name with `_` for each character that Keras or TensorFlow refuses."""
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name[:_LONGEST]).replace(".", dot)
    return plain if plain[:1].isalnum() else f"layer{plain}"


def _marked_name(name: str, dot: str) -> str:
    """The name of a layer whose plain name is taken; a saved model needs no table to find it."""
    digest = hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:6]
    return f"{plain_name(name, dot)}-{digest}"


class Names:
    """Hands out distinct Keras names.

    Args:
        inputs: The names of the input blobs, which come first because users feed them by name.
        layers: The Caffe names of the other layers.
    """

    def __init__(self, inputs: Iterable[str], layers: Iterable[str]) -> None:
        self._taken: set[str] = set()
        self.of_inputs = {name: self._claim(name, ".") for name in inputs}
        dot = "_" if keras.config.backend() == "torch" else "."
        names = list(layers)
        # A name that needs no change keeps it, wherever it stands in the net.
        distinct = sorted(dict.fromkeys(names), key=lambda name: plain_name(name, dot) != name)
        claimed = {name: self._claim(name, dot) for name in distinct}
        # Of several layers with one name, the first keeps it: that is the one with the weights.
        self.of_layers = [
            claimed.pop(name, "") or self.unused(plain_name(name, dot), dot) for name in names
        ]

    def _claim(self, name: str, dot: str) -> str:
        for candidate in (plain_name(name, dot), _marked_name(name, dot)):
            if candidate not in self._taken:
                return self.unused(candidate)
        return self.unused(plain_name(name, dot), dot)

    def unused(self, name: str, dot: str = ".") -> str:
        """`name`, numbered if it is taken."""
        candidate, number = name, len(self._taken)
        while candidate in self._taken:
            candidate, number = f"{name}{dot}{number}", number + 1
        self._taken.add(candidate)
        return candidate

    def of_helper(self, name: str, role: str, has_weights: bool) -> str:
        """The name of a layer beside the main one, such that PyTorch can open a saved model."""
        dot = "_" if has_weights else "."
        return self.unused(f"{name}.{role}".replace(".", dot), dot)


def _candidates(name: str) -> list[str]:
    """The names that a layer may have, whichever backend made the model."""
    return [form(name, dot) for dot in "._" for form in (_marked_name, plain_name)]


def get_layer(model: keras.Model, name: str) -> keras.layers.Layer:
    """Finds a layer by its Caffe name, in a model from `load` or a reloaded copy of one.

    Args:
        model: The model.
        name: The name in the prototxt, such as `"conv1/7x7_s2"`.

    Raises:
        ValueError: The model has no such layer.
    """
    layers = {layer.name: layer for layer in model.layers}
    for candidate in _candidates(name):
        if candidate in layers:
            return layers[candidate]
    raise ValueError(f"`name` must be the Caffe name of a layer in use. Received: name={name!r}")


def accept_caffe_names(model: keras.Model) -> None:
    """Lets this one model's `get_layer` take Caffe's names too.

    Keras has no hook for aliases. A subclass would do, but a saved file names its model's class,
    so even a net of stock layers would then need this package to open.
    """

    def find(self: keras.Model, name: str | None = None, index: int | None = None) -> Any:
        if isinstance(name, str) and index is None:
            # A layer whose own name is valid is marked if an input has that name too.
            names = {layer.name for layer in self.layers}
            if not names.isdisjoint(_candidates(name)) or plain_name(name) != name:
                return get_layer(self, name)
        return type(self).get_layer(self, name, index)

    model.get_layer = types.MethodType(find, model)
