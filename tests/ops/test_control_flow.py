"""Gradients through `tf.cond`, `tf.switch_case` and `tf.while_loop`, under XLA, with free sizes."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support.arrays import assert_close
from tests.support.cases import make_case
from tests.support.kernels import least_launches, running_natively, running_portable
from tests.support.table import NATIVE_OPS, each_op


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


def compiled(function, x):
    signature = [tf.TensorSpec([None] * x.shape.rank, x.dtype), tf.TensorSpec((), tf.bool)]
    return tf.function(function, input_signature=signature, jit_compile=True, autograph=False)


def in_a_branch(loss, x, taken):
    return tf.cond(taken, lambda: loss(x), lambda: tf.reduce_sum(x))


def in_a_case(loss, x, taken):
    cases = [lambda: tf.reduce_sum(x), lambda: loss(x) / 2, lambda: loss(x)]
    return tf.switch_case(2 * tf.cast(taken, tf.int32), cases)


def in_a_branch_in_a_loop(loss, x, taken):
    return in_a_loop(lambda x: in_a_branch(loss, x, taken), x, taken)


def in_a_loop(loss, x, taken):
    def step(i, total, x):
        return i + 1, total + loss(x), x * 1.5

    start = (0, tf.zeros((), x.dtype), x)
    return tf.while_loop(lambda i, *_: i < 2, step, start, maximum_iterations=2)[1]


def before_a_branch(loss, x, taken):
    """The gradient that leaves a branch has such sizes too."""
    return loss(x, lambda y: in_a_branch(lambda y: tf.reduce_sum(tf.sin(2 * y)), y, taken))


# On a GPU, XLA fails on such a branch with any ops: see the last test.
only_on_the_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def check(op, place, data_format, kernels):
    case = make_case(op, op.samples.small[0], "float32", data_format)
    function, x = case.function_of_x(), case.tensors()["x"]

    def loss(x, total=lambda y: tf.reduce_sum(y * y)):
        return total(function(2 * x))

    def run(x, taken):
        return gradient(lambda x: place(loss, x, taken), x)

    program = compiled(run, x)
    expected = [run(x, tf.constant(taken)) for taken in (True, False)]
    with kernels:
        actual = [program(x, taken).numpy() for taken in (True, False)]
    assert np.any(expected[0])
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


@each_op(NATIVE_OPS)
@pytest.mark.parametrize(
    ("place", "data_format"),
    [
        (in_a_branch, "channels_last"),
        pytest.param(in_a_case, "channels_first", marks=pytest.mark.slow),
        pytest.param(in_a_branch_in_a_loop, "channels_first", marks=pytest.mark.slow),
    ],
)
@only_on_the_cpu
def test_gradient_in_a_branch(op, place, data_format, device):
    check(op, place, data_format, running_natively(device, least_launches(op, "xla", 2)))


@each_op(NATIVE_OPS)
@pytest.mark.parametrize(
    ("place", "data_format"),
    [
        (before_a_branch, "channels_first"),
        pytest.param(in_a_loop, "channels_last", marks=pytest.mark.slow),
    ],
)
def test_gradient(op, place, data_format, device):
    check(op, place, data_format, running_natively(device, least_launches(op, "xla", 2)))


@each_op(NATIVE_OPS)
@pytest.mark.slow
@only_on_the_cpu
def test_portable_gradient(op, device):
    check(op, in_a_branch, "channels_last", running_portable())


@pytest.mark.parametrize("length", [3, pytest.param(10, marks=pytest.mark.slow)])
@only_on_the_cpu
def test_portable_maximum_over_the_edge(length, device):
    def run(x, taken):
        def loss(x):
            return tf.reduce_sum(tfops.max_pool(x, length, 2, 1) ** 2)

        return gradient(lambda x: in_a_branch(loss, x, taken), x)

    x = tf.random.stateless_normal((2, 13, 3), (0, 1))
    with running_portable():
        actual = compiled(run, x)(x, True).numpy()
    assert_close(actual, run(x, tf.constant(True)), "float32")


def test_a_tensor_for_training(device):
    x = tf.random.stateless_normal((2, 5, 6, 3), (0, 1))

    def run(x, training):
        return gradient(lambda x: tfops.stochastic_pool(x, 2, training=training, seed=(1, 2)), x)

    program = compiled(run, x)
    for training in (True, False):
        with running_natively(device):
            actual = program(x, training).numpy()
        assert_close(actual, run(x, training), "float32")


def test_a_second_derivative_with_sizes_that_are_none(device):
    def run(x, _):
        def first(x):
            return gradient(lambda x: tfops.avg_pool(tfops.lrn(x, 3, 1.0), 2) ** 2, x) ** 2

        return gradient(first, x)

    x = tf.random.stateless_normal((2, 4, 3), (0, 1))
    with running_natively(device, 4):
        actual = compiled(run, x)(x, True).numpy()
    np.testing.assert_allclose(actual, run(x, True), 1e-4, 1e-5)


def test_padding_keeps_a_size_that_does_depend_on_data(device):
    def run(x, _):
        kept = tf.boolean_mask(x, x[0, :, 0] > 0, axis=1)
        return tf.reduce_sum(gradient(lambda x: tf.exp(tfops.zero_pad(x, 1)), kept))

    x = tf.constant([[[1.0], [-1.0], [2.0]]])
    np.testing.assert_allclose(compiled(run, x)(x, True), np.exp([1, 2]).sum(), 1e-6)


@pytest.mark.gpu
def test_xla_on_a_gpu_still_fails_on_a_branch_of_stock_ops():
    """When this fails, the tests above can run on a GPU, and the rules can drop their limit."""

    def run(x, taken):
        def loss(x):
            return tf.reduce_sum(tf.nn.avg_pool2d(2 * x, 2, 1, "VALID") ** 2)

        return gradient(lambda x: in_a_branch(loss, x, taken), x)

    x = tf.random.stateless_normal((1, 4, 5, 2), (0, 1))
    with pytest.raises(tf.errors.OpError):
        compiled(run, x)(x, True)
