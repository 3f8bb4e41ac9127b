"""Keras on TensorFlow."""

from typing import Any

import keras
import tensorflow as tf

from tfops._tensorflow.framework import TensorFlow


class _OnTensorFlow(TensorFlow):
    def parse_seed(self, seed: Any) -> Any:
        if not isinstance(seed, keras.random.SeedGenerator):
            return super().parse_seed(seed)
        seed = tf.cast(seed.next(), tf.int64)
        replica = tf.distribute.get_replica_context()
        if replica is None or replica.num_replicas_in_sync == 1:
            return seed
        # Replicas hold the same state. Each gets its own range of the generator's counter.
        first_count = tf.cast(replica.replica_id_in_sync_group, tf.int64) * 2**40
        return seed + tf.stack([tf.zeros_like(first_count), first_count])


FRAMEWORK = _OnTensorFlow()
