"""Steps out of `jax.checkpoint`, which is what `keras.remat` is."""

import contextlib
from collections.abc import Iterator

from jax.extend import core


@contextlib.contextmanager
def outside_checkpoints() -> Iterator[None]:
    """Makes new operations part of the code around the checkpoints that are being traced.

    State that is changed inside one could not get out of it.
    """
    with core.take_current_trace() as current:
        trace = current
        while _is_of_checkpoint(trace):
            trace = trace.parent_trace
        with core.set_current_trace(trace):
            yield


def _is_of_checkpoint(trace: object) -> bool:
    # JAX has no public way to ask what a trace is for.
    about = getattr(getattr(trace, "frame", None), "debug_info", None)
    is_checkpoint = getattr(about, "traced_for", "").startswith("checkpoint")
    return is_checkpoint and getattr(trace, "parent_trace", None) is not None
