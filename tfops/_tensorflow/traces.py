"""Keeps the traces that an export makes apart from those that a live model runs.

A `tf.function` reuses its first trace. So an export would leave the export form, which loses NaN,
in the functions that it meets, and would find native ops in those that have run. TensorFlow has no
public way to add to a trace's key, so its cache is wrapped, from the first export on.
"""

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import tensorflow as tf

from tfops._tensorflow import internals

_cleanup: contextvars.ContextVar[contextlib.ExitStack] = contextvars.ContextVar("tfops_cleanup")


@functools.cache
def keep_apart(target: Callable[[], Hashable | None]) -> None:
    """Adds `target()`, unless it is None, to the key of each trace that is finished."""
    if (cache_class := internals.function_cache_class()) is None:
        warnings.warn(
            f"On TensorFlow {tf.__version__}, a `tf.function` that is first called during an "
            "export keeps ops that lose NaN. Load the model again before you go on using it.",
            stacklevel=2,
        )
        return
    plain_lookup, plain_add = cache_class.lookup, cache_class.add
    met: set[Hashable] = set()

    def lookup(cache: Any, function_type: Any, context: Any = None) -> Any:
        # Outside a graph a live trace will do, as Keras only looks it over. That spares an
        # ordinary call the walk of the stack.
        in_graph = not tf.executing_eagerly()
        exported = {key: plain_lookup(cache, function_type, (key, context)) for key in tuple(met)}
        if in_graph or any(trace is not None for trace in exported.values()):
            found = target()
            if found is not None and (in_graph or exported.get(found) is not None):
                return exported.get(found)
        return plain_lookup(cache, function_type, context)

    def add(cache: Any, trace: Any, context: Any = None) -> None:
        if (found := target()) is not None:
            met.add(found)
            context = (found, context)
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
