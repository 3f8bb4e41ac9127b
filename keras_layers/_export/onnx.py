"""ONNX."""

import contextlib
import importlib.util
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_layers._export import signatures, tracing

_MAX_BYTES = 2**31 - 1  # Of one protocol buffer.


def write(model: keras.Model, file: Path, signature: Any, options: dict[str, Any]) -> None:
    _check_packages()
    if signature is None:
        signature = signatures.declared(model)
    traced = signatures.as_built(model) if signature is None else signature
    with contextlib.ExitStack() as stack:
        stack.enter_context(tracing.nested_functions_inlined())
        if keras.backend.backend() == "tensorflow":  # The others put large weights beside the file.
            _check_size(model, traced)
        elif keras.backend.backend() == "torch":
            from keras_layers._export import free_sizes

            stack.enter_context(free_sizes.checked(model, traced, file))
        model.export(str(file), "onnx", verbose=False, input_signature=signature, **options)


def _check_size(model: keras.Model, signature: Any) -> None:
    """Refuses a model whose weights cannot fit, which the converter would find late."""
    if (size := _bytes(model.weights)) > _MAX_BYTES and signature is not None:
        # Inference may need only some, as with a student that holds its teacher.
        serve = keras.export.ExportArchive().track_and_add_endpoint("serve", model, signature)
        size = _bytes(serve.get_concrete_function().variables)
    if size > _MAX_BYTES:
        raise ValueError(
            "`model` cannot be exported as 'onnx', whose file holds at most 2 GB (2**31 bytes). "
            f"Export it as 'tf_saved_model'. Received: model with {size:,} bytes of weights"
        )


def _bytes(variables: Iterable[Any]) -> int:
    return sum(
        math.prod(v.shape) * np.dtype(keras.backend.standardize_dtype(v.dtype)).itemsize
        for v in variables
    )


def _check_packages() -> None:
    needed = ("onnx", "tf2onnx") if keras.backend.backend() == "tensorflow" else ("onnx",)
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f"Export to ONNX needs {' and '.join(missing)}. Install keras-tfops with its extra "
            "[onnx]: pip install '.[onnx]' in its checkout."
        )


def custom_ops(file: Path) -> Iterator[str]:
    import onnx

    model = onnx.load(file, "protobuf", load_external_data=False)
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
