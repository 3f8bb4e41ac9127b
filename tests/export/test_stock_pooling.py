"""Export writes pooling in one of several ways, by geometry. Each gives the native result."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops._core import kernels


def traced_for_export(function, shape):
    with kernels.for_export():
        return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))


def random_case(rng):
    lengths = rng.integers(1, 5, rng.integers(1, 4))
    pairs = [rng.integers(0, length, 2).tolist() for length in lengths]
    window = {
        "pool_size": lengths.tolist(),
        "strides": rng.integers(1, 4, len(lengths)).tolist(),
        "padding": [pairs, pairs, "same", "valid"][rng.integers(4)],
        "ceil_mode": bool(rng.integers(2)),
        "data_format": ["channels_last", "channels_first"][rng.integers(2)],
    }
    x = rng.normal(-1, size=(2, *(lengths + rng.integers(0, 5, len(lengths))), 2))
    if window["data_format"] == "channels_first":
        x = np.moveaxis(x, -1, 1)
    return tf.constant(x, tf.float32), window


@pytest.mark.parametrize("known_sizes", [True, False])
@pytest.mark.slow
def test_random_windows(known_sizes):
    rng = np.random.default_rng(0)
    for _ in range(60 if known_sizes else 15):
        x, window = random_case(rng)

        def pool(x, window=window):
            averages = [tfops.avg_pool(x, count_include_pad=flag, **window) for flag in (0, 1)]
            return [tfops.max_pool(x, **window), *averages]

        with tf.device("/CPU:0"):
            exported = traced_for_export(pool, x.shape if known_sizes else [None] * x.ndim)
            np.testing.assert_allclose(exported(x), pool(x), 1e-5, 1e-5, err_msg=str(window))


def test_the_usual_ceil_mode_becomes_one_op():
    graph = traced_for_export(lambda x: tfops.max_pool(x, 3, 2, ceil_mode=True), (1, 8, 8, 3)).graph
    assert [op.type for op in graph.get_operations()] == ["Placeholder", "MaxPool", "Identity"]
