"""Exports a model as a file of stock ops, which runs without this package."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from keras_layers import _backends, _files
from tfops import _arguments, _kernels

_SAVED_MODEL_GRAPH = "saved_model.pb"
_FORMAT_OF_SUFFIX = {".onnx": "onnx", ".tflite": "litert"}
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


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
    kind = _FORMATS[_arguments.choice("format", format, _FORMATS)]
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras model. {_arguments.received('model', model)}")
    _check_path(path, format)
    options = kind.options() | kwargs
    if input_signature is None and format == "onnx":
        input_signature = _declared_signature(model)

    with _files.write_whole(path, kind.required_suffix) as staged:
        with _kernels.for_export(), kind.tracing():
            model.export(
                str(staged), format, verbose=False, input_signature=input_signature, **options
            )
        if custom_ops := sorted(set(kind.custom_ops(staged))):
            raise ValueError(_refusal(model, format, custom_ops))
    if verbose is None or verbose:
        print(f"Saved artifact at '{os.fspath(path)}'.")


def _check_path(path: Any, format_name: str) -> None:
    got = _arguments.received("path", path)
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


def _saved_model_custom_ops(folder: Path) -> Iterator[str]:
    saved_model = saved_model_pb2.SavedModel.FromString((folder / _SAVED_MODEL_GRAPH).read_bytes())
    for meta_graph in saved_model.meta_graphs:
        graph = meta_graph.graph_def
        functions = {function.signature.name: function for function in graph.library.function}
        for nodes in (graph.node, *(function.node_def for function in functions.values())):
            yield from (n.op for n in nodes if n.op not in functions and not _is_stock(n.op))


def _is_stock(op: str) -> bool:
    return op not in _PYTHON_OPS and (hasattr(tf.raw_ops, op) or op.startswith("Xla"))


@contextlib.contextmanager
def _nested_functions_inlined() -> Iterator[None]:
    """Traces through nested `tf.function`s, which the converters cannot open if they use XLA.

    Keras wraps grouped and channels-first convolutions in such functions.
    """
    previous = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(previous)


def _onnx_options() -> dict[str, Any]:
    needed = ("onnx", "tf2onnx") if _backends.is_tensorflow() else ("onnx",)
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f"Export to ONNX needs {' and '.join(missing)}. Install keras-tfops with its extra "
            "[onnx]: pip install '.[onnx]' in its checkout."
        )
    return {}


def _onnx_custom_ops(file: Path) -> Iterator[str]:
    import onnx

    model = onnx.load(file)
    local = {(function.domain, function.name) for function in model.functions}
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    while nodes:
        node = nodes.pop()
        if (
            not onnx.defs.has(node.op_type, node.domain)
            and (node.domain, node.op_type) not in local
        ):
            yield node.op_type
        nodes.extend(inner for attribute in node.attribute for inner in attribute.g.node)


def _litert_options() -> dict[str, Any]:
    if tuple(map(int, keras.__version__.split(".")[:2])) < (3, 13):
        raise ImportError(f"Export to LiteRT needs Keras 3.13 or later, not {keras.__version__}.")
    # Keras's default admits TensorFlow's own kernels, which the plain interpreter lacks. An op with
    # no built-in form is let through, to be refused in the same words as for the other formats.
    built_in = {
        "target_spec": {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]},
        "allow_custom_ops": True,
    }
    return built_in if _backends.is_tensorflow() else {}


def _litert_custom_ops(file: Path) -> Iterator[str]:
    from tensorflow.lite.python import schema_py_generated as schema

    model = schema.Model.GetRootAs(file.read_bytes())
    for i in range(model.OperatorCodesLength()):
        if name := model.OperatorCodes(i).CustomCode():
            yield name.decode().removeprefix("Flex")


class _Format(NamedTuple):
    required_suffix: str
    options: Callable[[], dict[str, Any]]
    tracing: Callable[[], contextlib.AbstractContextManager[None]]
    custom_ops: Callable[[Path], Iterator[str]]


_FORMATS = {
    "tf_saved_model": _Format("", dict, contextlib.nullcontext, _saved_model_custom_ops),
    "onnx": _Format("", _onnx_options, _nested_functions_inlined, _onnx_custom_ops),
    "litert": _Format(".tflite", _litert_options, _nested_functions_inlined, _litert_custom_ops),
}
