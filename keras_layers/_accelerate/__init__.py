"""Runs the stock pooling and padding layers of an existing model on our kernels."""

import functools
from typing import Any, TypeVar

import keras

import tfops
from keras_layers._accelerate import calls, report, rules, stock
from keras_layers._accelerate.host import HOST
from tfops._core import arguments

_Model = TypeVar("_Model", bound=keras.Model)
_STEPS = ("train", "test", "predict")


def accelerate(
    model: _Model, *, enable: bool = True, verbose: bool = True, in_exports: bool = False
) -> _Model:
    """Makes a model's stock pooling and padding layers run on the native kernels, in place.

    The layers stay Keras's own objects, so the model keeps its weights, names and compiled state,
    and saves as before. A layer runs Keras's op wherever ours is not known to be as fast.

    Args:
        model: A Keras model of any kind. Build it first if it makes layers in `build`.
        enable: False gives every layer its stock op back.
        verbose: Whether to print what changed, what was left, and why.
        in_exports: Whether a SavedModel written on TensorFlow may hold the native ops. It then
            needs this package where it is loaded.

    Returns:
        `model` itself.

    Example:
        >>> model = keras_layers.accelerate(keras.applications.InceptionV3(weights=None))
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras model. {arguments.received('model', model)}")
    enable, verbose = arguments.flag("enable", enable), arguments.flag("verbose", verbose)
    in_exports = arguments.flag("in_exports", in_exports)
    layers = model._flatten_layers()  # `model.layers` stops at the first level.
    problem = tfops.info()["reason"] if enable else None
    expected = HOST.expected_place(model) if enable and not problem else None
    verdicts = _verdicts(layers, expected, problem) if enable else []
    chosen = {id(verdict.layer) for verdict in verdicts if verdict.may_gain}
    changed = [
        layer
        for layer in layers
        if (calls.attach(layer, in_exports) if id(layer) in chosen else calls.detach(layer))
    ]
    # A call on another model that shares a layer has left this one's traces as they were.
    news = [layer for layer in layers if calls.is_news_to(model, layer)]
    if changed or news or not enable:
        _trace_again(layers)
        _guard_export(model, bool(chosen) and not in_exports and HOST.holds_traces(layers))
    if verbose and enable:
        kinds = [kind for layer in layers if id(layer) in chosen and (kind := stock.kind_of(layer))]
        print(report.table(model, verdicts, HOST.caveat(expected, kinds) if expected else None))
    elif verbose:
        print(report.undone(model))
    return model


def _verdicts(
    layers: list[keras.Layer], expected: rules.Place | None, problem: str | None
) -> list[report.Verdict]:
    verdicts = []
    for layer in layers:
        if (kind := stock.kind_of(layer)) is None:
            continue
        reason = calls.obstacle(layer) or kind.mismatch(layer)
        if reason or expected is None:
            reason = reason or f"the native kernels cannot run: {problem or 'not on this device'}"
            verdicts.append(report.Verdict(layer, reason, reason, may_gain=False))
            continue
        why = functools.partial(rules.reason_to_leave, kind, layer)
        training = why(expected, learning=layer.trainable)
        # The model may yet run in another way, and this one has the fewest rules.
        may_gain = why(rules.Place(on_gpu=False, compiled=False), learning=True) is None
        verdicts.append(report.Verdict(layer, training, why(expected, learning=False), may_gain))
    return verdicts


def _trace_again(layers: list[keras.Layer]) -> None:
    for layer in layers:
        HOST.forget_traces(layer)
        for step in _STEPS if isinstance(layer, keras.Model) else ():
            # Made now, and not left as None, since a running `fit` goes on to call it.
            if getattr(layer, f"{step}_function", None) is not None:
                getattr(layer, f"make_{step}_function")(force=True)


def _guard_export(model: keras.Model, wanted: bool) -> None:
    """A SavedModel takes every trace that a layer's own `tf.function` has made, native or not."""
    if getattr(vars(model).get("export"), "func", None) is _export_afresh:
        del vars(model)["export"]
    if wanted:
        vars(model).setdefault("export", functools.partial(_export_afresh, model))


def _export_afresh(model: keras.Model, *args: Any, **kwargs: Any) -> Any:
    layers = model._flatten_layers()
    for layer in layers:
        HOST.forget_traces(layer)
    try:
        return type(model).export(model, *args, **kwargs)
    finally:
        for layer in layers:
            HOST.forget_traces(layer)
