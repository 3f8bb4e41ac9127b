"""Keeps tf2onnx from merging two reshapes that must stay apart.

It rewrites a free size as 0, which tells ONNX to copy the input's. It then drops a reshape that
feeds another, though the zeros now copy other sizes. Our forms reshape where the user sees none,
and the converter has no option against either step, so its rule for the second is wrapped.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

_OPTIMIZER = "tf2onnx.optimizer.back_to_back_optimizer"
_KEY = ("Reshape",)


@functools.cache
def install() -> None:
    """Wraps the rule, once. A converter that has moved it is left as it is."""
    with contextlib.suppress(ImportError, AttributeError, KeyError):
        rules = importlib.import_module(_OPTIMIZER)._func_map
        rules[_KEY] = functools.partial(_merge_if_safe, rules[_KEY])


def _merge_if_safe(merge: Callable[..., Any], graph: Any, first: Any, consumers: list[Any]) -> Any:
    shapes = [each.inputs[1] for each in consumers if each.type == "Reshape"]
    if any(shape.is_const() and 0 in shape.get_tensor_value() for shape in shapes):
        return []
    return merge(graph, first, consumers)
