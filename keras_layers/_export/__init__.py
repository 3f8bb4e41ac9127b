"""Exports a model as a file of stock ops, which runs without this package."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras

from keras_layers import _files
from keras_layers._export import litert, onnx, saved_model
from tfops._core import arguments, kernels

_FORMAT_OF_SUFFIX = {".onnx": "onnx", ".tflite": "litert"}


def export(
    model: keras.Model,
    path: str | os.PathLike[str],
    format: str = "tf_saved_model",  # noqa: A002 (the name in `model.export`)
    verbose: bool | None = None,
    input_signature: Any = None,
    **kwargs: Any,
) -> None:
    """Exports a model for inference, in stock ops only: running it does not need this package.

    The file has the signature and the endpoint that `model.export` gives. It agrees with the model
    on finite input. A failed export leaves `path` as it was.

    Args:
        model: A built Keras model.
        path: The folder of a SavedModel, or the file of the other formats.
        format: `"tf_saved_model"`, `"onnx"` (needs the extra `[onnx]`) or `"litert"`.
        verbose: Whether to print where the result is. None means True.
        input_signature: As for `model.export`. By default the model's inputs, with a free batch.
        **kwargs: The format's options in `model.export`, such as `opset_version` for ONNX.

    Raises:
        ValueError: The model holds an op that the format has no stock form of.
        ImportError: A package that the format needs is missing.
        OSError: `path` cannot be written, as on a full disk.

    Example:
        >>> keras_layers.export(model, "model.onnx", format="onnx")
    """
    kind = _FORMATS[arguments.choice("format", format, _FORMATS)]
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras model. {arguments.received('model', model)}")
    _check_path(path, format)
    options = kind.options() | kwargs
    if input_signature is None and format == "onnx":
        input_signature = _declared_signature(model)

    with _files.write_whole(path, kind.required_suffix) as staged:
        with kernels.for_export(), kind.tracing():
            model.export(
                str(staged), format, verbose=False, input_signature=input_signature, **options
            )
        if custom_ops := sorted(set(kind.custom_ops(staged))):
            raise ValueError(_refusal(model, format, custom_ops))
    if verbose is None or verbose:
        print(f"Saved artifact at '{os.fspath(path)}'.")


def _check_path(path: Any, format_name: str) -> None:
    got = arguments.received("path", path)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a string or a path. {got}")
    if not os.fspath(path) or "://" in os.fsdecode(path):
        raise ValueError(f"`path` must name a place on a local file system. {got}")
    target = Path(os.fsdecode(path)).resolve()
    if (implied := _FORMAT_OF_SUFFIX.get(target.suffix, format_name)) != format_name:
        raise ValueError(
            f"`path` ends in {target.suffix}, which calls for format={implied!r}. "
            f"{got}, format={format_name!r}"
        )
    if not next(folder for folder in target.parents or [target] if folder.exists()).is_dir():
        raise ValueError(f"`path` leads through a file. {got}")
    needs_folder = format_name == "tf_saved_model"
    if target.exists() and target.is_dir() != needs_folder:
        needed, found = ("folder", "file") if needs_folder else ("file", "folder")
        raise ValueError(f"`path` must be a {needed} for {format_name!r}, but is a {found}. {got}")


def _declared_signature(model: keras.Model) -> list[Any] | None:
    """Returns the default signature, which Keras's ONNX export finds only after a first call."""
    if not (isinstance(model, keras.Function | keras.Sequential) and hasattr(model, "inputs")):
        return None

    def spec(x: Any) -> Any:
        return keras.InputSpec(dtype=x.dtype, shape=(None, *x.shape[1:]), name=x.name)

    inputs = model.inputs if isinstance(model, keras.Sequential) else [model.input]
    return keras.tree.map_structure(spec, inputs)


def _refusal(model: keras.Model, format_name: str, custom_ops: list[str]) -> str:
    message = (
        f"`model` cannot be exported as {format_name!r}, which has no stock form of these ops as "
        f"the model uses them: {', '.join(custom_ops)}."
    )
    if any(op.startswith("Tfops") for op in custom_ops):
        message += (
            " A `tf.function` or a SavedModel inside the model was traced with the native ops "
            "earlier. Trace it inside `tfops.portable()`."
        )
    elif others := sorted({layer.compute_dtype for layer in model.layers} - {"float32"}):
        message += (
            f" Some layers compute in {' and '.join(others)}. Build the model with the dtype "
            "policy 'float32', and copy the weights into it."
        )
    return message


@contextlib.contextmanager
def _nested_functions_inlined() -> Iterator[None]:
    """Traces through nested `tf.function`s, which the converters cannot open if they use XLA.

    Keras wraps grouped and channels-first convolutions in such functions.
    """
    if keras.backend.backend() != "tensorflow":
        yield
        return
    import tensorflow as tf

    previous = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(previous)


class _Format(NamedTuple):
    required_suffix: str
    options: Callable[[], dict[str, Any]]
    tracing: Callable[[], contextlib.AbstractContextManager[None]]
    custom_ops: Callable[[Path], Iterator[str]]


_FORMATS = {
    "tf_saved_model": _Format("", dict, contextlib.nullcontext, saved_model.custom_ops),
    "onnx": _Format("", onnx.options, _nested_functions_inlined, onnx.custom_ops),
    "litert": _Format(".tflite", litert.options, _nested_functions_inlined, litert.custom_ops),
}
