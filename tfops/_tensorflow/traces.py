"""Keeps the traces that an export makes apart from those that a live model runs.

A `tf.function` reuses its first trace. So an export would leave the export form, which loses NaN,
in the functions that it meets, and would find native ops in those that have run. TensorFlow has no
public way to add to a trace's key, so its cache is wrapped, from the first export on.
"""

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfops._tensorflow import internals

_EXPORT = "tfops export"
_cleanup: contextvars.ContextVar[contextlib.ExitStack] = contextvars.ContextVar("tfops_cleanup")


@functools.cache
def keep_apart(is_exporter: Callable[[], bool]) -> None:
    """Gives a key of its own to each trace that is finished while `is_exporter()` holds."""
    if (cache_class := internals.function_cache_class()) is None:
        warnings.warn(
            f"On TensorFlow {tf.__version__}, a `tf.function` that is first called during an "
            "export keeps ops that lose NaN. Load the model again before you go on using it.",
            stacklevel=2,
        )
        return
    plain_lookup, plain_add = cache_class.lookup, cache_class.add

    def lookup(cache: Any, function_type: Any, context: Any = None) -> Any:
        exported = plain_lookup(cache, function_type, (_EXPORT, context))
        # Outside a graph a live trace will do, as Keras only looks it over. That spares an
        # ordinary call the walk of the stack.
        if (exported is not None or not tf.executing_eagerly()) and is_exporter():
            return exported
        return plain_lookup(cache, function_type, context)

    def add(cache: Any, trace: Any, context: Any = None) -> None:
        if is_exporter():
            context = (_EXPORT, context)
            if (cleanup := _cleanup.get(None)) is not None:
                cleanup.callback(cache.delete, trace.function_type, context)
        plain_add(cache, trace, context)

    cache_class.lookup, cache_class.add = lookup, add


@contextlib.contextmanager
def dropped_afterwards() -> Iterator[None]:
    """Returns a context at whose end the exporter's traces are taken out of their functions."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_cleanup.reset, _cleanup.set(cleanup))
        yield
