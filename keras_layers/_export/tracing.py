"""The settings under which Keras's exporters trace a model, on each backend."""

import contextlib
import threading
from collections.abc import Iterator

import keras

# Inlining is a setting of the whole process, which two exports could restore in the wrong order.
_inlining = threading.RLock()


@contextlib.contextmanager
def leaving_as_it_is(model: keras.Model) -> Iterator[None]:
    """Returns a context that undoes what an exporter does to the live model."""
    with contextlib.ExitStack() as undo:
        if keras.backend.backend() == "tensorflow":
            from tfops._tensorflow import exporters

            undo.enter_context(exporters.own_traces())
        elif keras.backend.backend() == "torch":
            # Keras calls `eval()`, and the trace is a real run, which moves seeds and states.
            for module in model.modules():
                undo.callback(setattr, module, "training", module.training)
            for variable in model.non_trainable_variables:
                undo.callback(variable.assign, variable.value.detach().clone())
        yield


@contextlib.contextmanager
def nested_functions_inlined() -> Iterator[None]:
    """Traces through nested `tf.function`s, which the converters cannot open if they use XLA.

    Keras wraps grouped and channels-first convolutions in such functions.
    """
    with contextlib.ExitStack() as undo:
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            undo.enter_context(_inlining)
            undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
        yield
