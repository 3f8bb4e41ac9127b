"""Gives one layer object another `call`. Its class, and so its config, stay Keras's."""

import weakref
from typing import Any

import keras

from keras_layers._accelerate import rules, stock
from keras_layers._accelerate.host import HOST
from keras_layers._backend import NAME
from keras_layers._base import Tensor


class _Call:
    """Chooses between our kernel and the stock op, each time that the layer is run or traced."""

    def __init__(self, layer: keras.Layer, kind: stock.Kind, in_exports: bool) -> None:
        self.layer, self.kind, self.in_exports = layer, kind, in_exports
        self.retraced: weakref.WeakSet[keras.Layer] = weakref.WeakSet()
        """The models whose functions have been made again since."""

    def __call__(self, inputs: Tensor, *args: Any, training: Any = None, **kwargs: Any) -> Tensor:
        layer, kind = self.layer, self.kind

        def as_keras() -> Tensor:
            return kind.layer_class.call(layer, inputs, *args, **kwargs)

        if not args and kwargs.get("mask") is None and self._is_ours(inputs, training):
            try:
                return HOST.run(kind, layer, inputs, as_keras)
            except ValueError:
                pass  # Keras has its own answer or error, as for a window larger than the input.
        return as_keras()

    def _is_ours(self, x: Tensor, training: Any) -> bool:
        place = HOST.place(x, self.in_exports)
        if place is None or HOST.is_too_small(x, self.kind, place):
            return False
        # Freezing a block freezes its pooling layers too, and seldom leaves them a gradient.
        learning = self.layer.trainable and (training is True or HOST.is_differentiated(x))
        return rules.reason_to_leave(self.kind, self.layer, place, learning=learning) is None


def obstacle(layer: keras.Layer) -> str | None:
    """Says why a stock layer's `call` is not ours to replace, if it is not."""
    kind, own = stock.kind_of(layer), vars(layer).get("call")
    if kind is None or type(layer).call is not kind.layer_class.call:
        return "its class overrides `call`"
    return None if own is None or isinstance(own, _Call) else "its `call` has been replaced"


def attach(layer: keras.Layer, in_exports: bool) -> bool:
    """Accelerates a layer, and tells whether that changed anything."""
    kind, own = stock.kind_of(layer), vars(layer).get("call")
    if kind is None or (own is not None and own.in_exports == in_exports):
        return False
    vars(layer)["call"] = _Call(layer, kind, in_exports)
    # In a graph, TensorFlow cannot rematerialize a call that has keywords.
    _pass_training(layer, wanted=not (NAME == "tensorflow" and layer._remat_mode))
    return True


def detach(layer: keras.Layer) -> bool:
    """Undoes `attach`, and tells whether that changed anything."""
    if not isinstance(vars(layer).get("call"), _Call):
        return False
    del vars(layer)["call"]
    _pass_training(layer, wanted=False)
    return True


def is_news_to(model: keras.Model, layer: keras.Layer) -> bool:
    """Tells, once, that a layer was accelerated after the model's functions were last made here."""
    own = vars(layer).get("call")
    if not isinstance(own, _Call) or model in own.retraced:
        return False
    own.retraced.add(model)
    return True


def _pass_training(layer: keras.Layer, *, wanted: bool) -> None:
    """Keras reads the signature of `call` once, when a layer is made."""
    layer._call_has_training_arg = layer._call_has_context_arg["training"] = wanted
