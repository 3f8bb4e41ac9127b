"""Bad arguments raise a Python error that names the argument and the value received."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support.cases import make_case
from tests.support.kernels import running_portable
from tests.support.table import OP, OPS, POOLING_OPS, each_op

nan, inf = float("nan"), float("inf")

WINDOW = {
    "pool_size": [0, -2, 2.5, "3", None, True, (2, 0), (2, 2, 2), (), 2**30 + 1, 2**70],
    "strides": [0, -1, 1.5, "2", (1, 0), (1, 1, 1), 2**30 + 1],
    "padding": [-1, 3, 0.5, "full", None, (1, 1, 1), ((0, 3), (0, 0)), ((0, 1, 1), (0, 0))],
    "ceil_mode": ["yes", None],
}

# For each function, the values to refuse. Its input is a batch of 8 x 8 images; windows are 3 x 3.
BAD_VALUES = {
    tfops.lrn: {
        "size": [0, -3, 2.5, "5", None, True, (3, 3)],
        "alpha": [-0.5, nan, inf, "1", None],
        "beta": [nan, -inf, "1", None],
        "k": [-2.0, nan, inf, None],
        "region": ["within", None],
        "convention": ["keras", 3],
    },
    tfops.zero_pad: {
        "padding": [-1, 1.5, "same", None, (1, 1, 1), ((1, -2), (0, 0)), ((1,), (1,)), 2**30 + 1],
    },
    tfops.max_pool: {**WINDOW, "ties": ["last", None], "return_indices": ["yes"]},
    tfops.avg_pool: {**WINDOW, "count_include_pad": ["no", None]},
    tfops.stochastic_pool: {**WINDOW, "training": ["no"]},
    tfops.max_unpool: {"output_size": [(-8, 8), (8, 8, 8), (8.5, 8), "8", None]},
    tfops.activation: {"kind": ["gelu", None]},
    tfops.softmax: {"mode": ["batch", None]},
}


def call(op, **changes):
    case = make_case(op, op.samples.core[0], "float32", "channels_last")
    tensors = {name: tensor for name, tensor in case.tensors().items() if name != "dy"}
    args = {**tensors, **case.args, **changes}
    return op.function(args.pop("x"), **args)


def shows(message, value):
    """Whether the message holds the value. A whole number may be shown once for each axis."""
    return re.sub(r"[\s()\[\]]", "", repr(value)) in re.sub(r"[\s()\[\]]", "", message)


def bad_calls():
    for op in OPS:
        bad_values = {
            **BAD_VALUES.get(op.function, WINDOW if op in POOLING_OPS else {}),
            "data_format": ["NHWC", 1],
        }
        if op.random:
            bad_values["seed"] = [7, (1, 2, 3), (0.5, 1.0), "seed"]
        for name, values in bad_values.items():
            yield pytest.param(op, name, values, id=f"{op.name}-{name}")


@pytest.mark.parametrize(("op", "name", "values"), list(bad_calls()))
def test_a_bad_argument_is_named_with_its_value(op, name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=name) as native:
            call(op, **{name: value})
        assert shows(str(native.value), value)
        with running_portable(), pytest.raises(native.type) as portable:
            call(op, **{name: value})
        assert str(portable.value) == str(native.value)


@each_op()
@pytest.mark.parametrize("dtype", ["int32", "uint8", "bool", "complex64"])
def test_a_type_that_is_not_a_float_is_refused(op, dtype):
    with pytest.raises(TypeError, match=dtype):
        call(op, x=np.ones((2, 8, 8, 16), dtype))


@each_op([op for op in OPS if op.name != "activation"])
def test_a_wrong_rank_is_refused(op):
    any_rank_from_two = op.name in ("lrn", "softmax")
    for rank in [0, 1] if any_rank_from_two else [0, 1, 2, 6]:
        with pytest.raises(ValueError, match=r"rank|axes|dimensions"):
            call(op, x=tf.ones([3] * rank))


@pytest.mark.parametrize("rank", [2, 3, 5])
def test_lrn_within_a_channel_needs_images(rank):
    with pytest.raises(ValueError, match=r"rank|axes|dimensions"):
        tfops.lrn(tf.ones([3] * rank), region="within_channel")


@each_op(POOLING_OPS)
@pytest.mark.parametrize(
    ("shape", "args"),
    [
        ((1, 2, 8, 1), {"pool_size": 3}),
        ((1, 1, 8, 1), {"pool_size": 3, "strides": 2, "ceil_mode": True}),
        ((1, 0, 8, 1), {"pool_size": 3, "padding": 2}),
        ((1, 0, 8, 1), {"pool_size": 3, "padding": "same"}),
        ((0, 2, 8, 1), {"pool_size": 3}),
    ],
)
def test_an_output_size_under_one_is_refused(op, shape, args):
    with pytest.raises(ValueError, match=r"pool_size|spatial|size"):
        op.function(tf.ones(shape), **args, **op.fixed_args)


@pytest.mark.parametrize(
    "indices", [np.zeros((2, 4, 4, 1), np.int64), np.zeros((2, 4, 4), np.int64), 0.5]
)
def test_indices_must_match_the_values(indices):
    with pytest.raises((ValueError, TypeError), match="indices"):
        call(OP["max_unpool"], indices=indices)


def test_indices_must_be_integers():
    with pytest.raises(TypeError, match=r"(?s)indices.*float32"):
        call(OP["max_unpool"], indices=np.zeros((2, 4, 4, 16), np.float32))


ABSURD = {
    "a result of 2**62 elements": lambda x: tfops.zero_pad(x, 2**30),
    "a window of 2**32 cells": lambda x: tfops.max_pool(x, 2**16, padding=2**15),
    "2**60 windows": lambda x: tfops.avg_pool(x, 2**30, 1, 2**30 - 1),
    "2**40 unpooled cells": lambda x: tfops.max_unpool(x, tf.cast(x, tf.int64), (2**20, 2**20)),
    "2**44 cells to visit": lambda x: tfops.max_pool(
        tf.zeros((1, 4096, 4096, 1), tf.float16), 2048, 1
    ),
}


@pytest.mark.parametrize("what", ABSURD)
def test_an_absurd_size_is_refused_before_any_work(what):
    x = tf.zeros((1, 2, 2, 1))
    with pytest.raises(ValueError, match=r"2\*\*\d+|limit|at most"):
        ABSURD[what](x)
    with running_portable(), pytest.raises(ValueError, match=r"2\*\*\d+|limit|at most"):
        ABSURD[what](x)
