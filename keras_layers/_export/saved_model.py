"""TensorFlow's SavedModel."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def write(model: keras.Model, folder: Path, signature: Any, options: dict[str, Any]) -> None:
    model.export(str(folder), "tf_saved_model", verbose=False, input_signature=signature, **options)


def custom_ops(folder: Path) -> Iterator[str]:
    from tfops._tensorflow import internals

    saved_model = internals.parse_saved_model((folder / "saved_model.pb").read_bytes())
    for meta_graph in saved_model.meta_graphs:
        graph = meta_graph.graph_def
        functions = {function.signature.name: function for function in graph.library.function}
        for nodes in (graph.node, *(function.node_def for function in functions.values())):
            yield from (n.op for n in nodes if n.op not in functions and not _is_stock(n.op))


def _is_stock(op: str) -> bool:
    import tensorflow as tf

    return op not in _PYTHON_OPS and (hasattr(tf.raw_ops, op) or op.startswith("Xla"))
