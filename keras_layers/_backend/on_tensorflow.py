"""Keras on TensorFlow."""

from typing import Any

import keras
import tensorflow as tf

from tfops._core import replay, targets
from tfops._core.onnx import OnnxArrays
from tfops._tensorflow import exporters, recompute
from tfops._tensorflow.framework import TensorFlow
from tfops._tensorflow.onnx import TensorFlowOnnxArrays


class _OnTensorFlow(TensorFlow):
    def parse_seed(self, seed: Any) -> Any:
        return seed if isinstance(seed, keras.random.SeedGenerator) else super().parse_seed(seed)

    def next_seed(self, seed: Any) -> Any:
        if not isinstance(seed, keras.random.SeedGenerator):
            return super().next_seed(seed)
        return replay.replayed(lambda: _step(seed), recompute.passes())

    def as_in_first_run(self, value: Any) -> Any:
        return replay.replayed(lambda: value, recompute.passes(for_draws=False))

    def onnx_arrays(self, x: Any) -> OnnxArrays | None:
        if (target := exporters.target()) is None or target.format != targets.ONNX:
            return None
        return TensorFlowOnnxArrays(target.opset)


def _step(generator: Any) -> Any:
    seed = tf.cast(generator.next(), tf.int64)
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return seed
    # Replicas hold the same state. Each gets its own range of the generator's counter.
    first_count = tf.cast(replica.replica_id_in_sync_group, tf.int64) * 2**40
    return seed + tf.stack([tf.zeros_like(first_count), first_count])


FRAMEWORK = _OnTensorFlow()
