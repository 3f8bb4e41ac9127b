"""The table of ops. A new op is a new row, and every table-driven test then covers it.

It imports no framework, so that it serves every backend.
"""

import dataclasses
import math
import os
from collections.abc import Callable

import numpy as np
import pytest

import tfops
from tests.support import oracle, samples
from tests.support.arrays import from_layout, shape_in_layout


def no_tensors(sample, rng):
    return {}


def random_indices(sample, rng):
    return {"indices": rng.integers(math.prod(sample.args["output_size"]), size=sample.shape)}


@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    name: str
    function_name: str  # In `tfops`, and in `keras_layers.ops` if the op is native.
    oracle: Callable
    samples: samples.Samples
    fixed_args: dict = dataclasses.field(default_factory=dict)
    make_tensors: Callable = no_tensors  # The tensor arguments after the first.
    native: bool = True
    launches_under_xla: bool = True  # False if the XLA kernel may be plain HLO.
    infinite_values: bool = True  # Whether the rules say what infinities in x and dy give.
    random: bool = False  # Whether the oracle needs to know the type and the layout.

    @property
    def function(self):
        return getattr(tfops, self.function_name)

    def reference(self, x, args, dtype="float64", data_format="channels_first"):
        context = {"dtype": dtype, "data_format": data_format} if self.random else {}
        return self.oracle(x, **args, **context)


def uniform_draws(shape, seed):
    """Returns the numbers that a seed stands for on Keras's backend."""
    if os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow":
        import tensorflow as tf

        with tf.device("/CPU:0"):
            return tf.random.stateless_uniform(shape, seed, dtype=tf.float32, alg="philox").numpy()
    import keras

    from keras_layers._backend import FRAMEWORK

    draws = FRAMEWORK.draws(keras.ops.zeros(shape), tuple, FRAMEWORK.parse_seed(seed))
    return keras.ops.convert_to_numpy(draws)


def stochastic_training(x, *, training, seed, dtype, data_format, **window):
    shape = shape_in_layout(oracle.Windows(x.shape, **window).output_shape, data_format)
    draws = uniform_draws(shape, seed)
    compute_type = np.float64 if dtype == "float64" else np.float32
    return oracle.stochastic_pool_training(
        x, from_layout(draws, data_format), compute_type=compute_type, **window
    )


def stochastic_inference(x, *, training, **window):
    return oracle.stochastic_pool_inference(x, **window)


def pooling(name, function_name, reference, fixed_args, **options):
    return Op(name, function_name, reference, samples.POOLING, fixed_args, **options)


OPS = [
    Op("lrn", "lrn", oracle.lrn, samples.LRN, infinite_values=False),
    Op("zero_pad", "zero_pad", oracle.zero_pad, samples.PADDING, launches_under_xla=False),
    pooling("max_pool", "max_pool", oracle.max_pool, {}),
    pooling("max_pool_all_ties", "max_pool", oracle.max_pool, {"ties": "all"}),
    pooling("max_pool_indices", "max_pool", oracle.max_pool, {"return_indices": True}),
    pooling("avg_pool", "avg_pool", oracle.avg_pool, {}),
    pooling("avg_pool_with_pad", "avg_pool", oracle.avg_pool, {"count_include_pad": True}),
    pooling(
        "stochastic_training",
        "stochastic_pool",
        stochastic_training,
        {"training": True, "seed": (7, 11)},
        random=True,
    ),
    pooling(
        "stochastic_inference",
        "stochastic_pool",
        stochastic_inference,
        {"training": False},
        infinite_values=False,
    ),
    Op(
        "max_unpool",
        "max_unpool",
        oracle.max_unpool,
        samples.UNPOOLING,
        make_tensors=random_indices,
    ),
    Op("activation", "activation", oracle.activation, samples.ACTIVATION, native=False),
    Op("softmax", "softmax", oracle.softmax, samples.SOFTMAX, native=False),
]

OP = {op.name: op for op in OPS}
NATIVE_OPS = [op for op in OPS if op.native]
POOLING_OPS = [op for op in OPS if op.samples is samples.POOLING]


def each_op(ops=OPS):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)
