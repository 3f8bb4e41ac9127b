"""ONNX."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras


def options() -> dict[str, Any]:
    needed = ("onnx", "tf2onnx") if keras.backend.backend() == "tensorflow" else ("onnx",)
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f"Export to ONNX needs {' and '.join(missing)}. Install keras-tfops with its extra "
            "[onnx]: pip install '.[onnx]' in its checkout."
        )
    return {}


def custom_ops(file: Path) -> Iterator[str]:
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
