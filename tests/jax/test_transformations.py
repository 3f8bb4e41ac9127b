"""The native kernels under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from keras_layers import ops
from tests.jax.calls import (
    UnpoolWithoutBatch,
    case_of,
    check,
    custom_calls,
    each_native_op,
    function_of,
    natively,
    normal,
    with_gradient,
)
from tests.support.arrays import assert_close
from tests.support.kernels import running_natively, running_portable
from tests.support.table import OP, each_op
from tfops._jax import forms

# One that keeps offsets, and one that keeps its input.
each_kind = each_op([OP["max_pool"], OP["lrn"]])


@each_native_op()
def test_vmap_over_the_input_and_over_the_gradient_alone(op, device):
    case = case_of(op)
    both, x, dy = with_gradient(function_of(case)), case.inputs["x"], case.inputs["dy"]
    xs, dys = np.stack([-2 * x, x], axis=2), np.stack([dy, 2 * dy])

    @jax.jit
    def mapped(xs, dys):
        return jax.vmap(both, (2, None))(xs, dy), jax.vmap(both, (None, 0))(xs[:, :, 1], dys)

    with natively(op, device, 4):
        over_x, over_dy = jax.device_get(mapped(xs, dys))
    check(case, {name: each[1] for name, each in over_x.items()})
    assert not np.array_equal(*over_x["y"])
    check(case, {"y": over_dy["y"][0], "dx": over_dy["dx"][1] / 2})


def test_nested_vmap_is_one_call(device):
    x = normal(2, 3, 1, 6, 6, 2)
    pooled = jax.jit(jax.vmap(jax.vmap(lambda x: ops.max_pool(x, 2))))
    text = pooled.lower(x).as_text()
    assert (custom_calls(text), "while" in text) == (1, False)
    np.testing.assert_array_equal(pooled(x), x.reshape(2, 3, 1, 3, 2, 3, 2, 2).max((4, 6)))


def test_vmap_loops_over_an_op_whose_inputs_share_no_batch(device):
    y, indices = normal(3, 1, 2, 1), jnp.array([[[3], [0]]])

    def total(y):
        x = forms.apply(UnpoolWithoutBatch((4,), "channels_last"), y, indices)
        return (x.ravel() * jnp.arange(1, 5)).sum()

    with running_natively(device, 2):
        totals, gradients = jax.device_get(jax.vmap(jax.value_and_grad(total))(y))
    np.testing.assert_allclose(totals, 4 * y[:, 0, 0, 0] + y[:, 0, 1, 0], rtol=1e-6)
    assert gradients.reshape(3, 2).tolist() == [[4, 1]] * 3


@each_native_op()
def test_jvp_and_second_derivatives_match_differences(op, device, x64):
    case = case_of(op, "float64", "channels_first")
    function, x = function_of(case), case.inputs["x"]
    direction, step = normal(*x.shape, dtype="float64"), 1e-6

    def first(x):
        return function(x), jax.grad(lambda x: jnp.sin(function(x)).sum())(x)

    @jax.jit
    def derivatives(x):
        ahead, behind = first(x + step * direction), first(x - step * direction)
        differences = [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
        reverse = jax.grad(lambda x: jnp.vdot(first(x)[1], direction))(x)
        return differences, jax.jvp(first, [x], [direction])[1], reverse

    with natively(op, device, 4):
        (slope, curve), (tangent, forward), reverse = jax.device_get(derivatives(x))
    assert np.abs(curve).max() > 0.01
    for actual, expected in [(tangent, slope), (forward, curve), (reverse, curve)]:
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@each_kind
@pytest.mark.slow
def test_an_eager_hessian_is_the_portable_one(op, device):
    case = case_of(op, batch=1)
    hessian, x = jax.hessian(lambda x: (function_of(case)(x) ** 3).sum()), case.inputs["x"]
    with running_portable():
        expected = jax.device_get(jax.jit(hessian)(x))
    with running_natively(device, 2):
        np.testing.assert_allclose(hessian(x), expected, atol=1e-4)


def in_scan(function):
    return lambda x: jax.lax.map(function, jnp.stack([-x, x]))[1]


def in_cond(function):
    return lambda x: jax.lax.cond(jnp.isfinite(x).all(), function, lambda x: -function(x), x)


@each_kind
@pytest.mark.parametrize("wrap", [jax.checkpoint, in_scan, in_cond, jax.jit])
def test_the_gradient_through(wrap, op, device):
    case = case_of(op)
    both = jax.jit(with_gradient(wrap(function_of(case))))
    with running_natively(device, 2):
        check(case, both(case.inputs["x"], case.inputs["dy"]))


def test_a_linear_op_has_a_transpose(device):
    case = case_of(OP["max_unpool"])
    with running_natively(device):
        (dx,) = jax.linear_transpose(function_of(case), case.inputs["x"])(case.inputs["dy"])
        assert_close(dx, case.expected["dx"], "float32")


def test_it_runs_with_jit_turned_off(device):
    case = case_of(OP["max_pool"])
    with jax.disable_jit(), running_natively(device, 2):
        check(case, with_gradient(function_of(case))(case.inputs["x"], case.inputs["dy"]))


def test_an_eager_call_is_compiled_once(device, caplog):
    both = with_gradient(lambda x: ops.max_pool(x, 2))
    x, dy = jnp.asarray(normal(1, 22, 3)), jnp.ones((1, 11, 3))
    with jax.log_compiles():
        both(x, dy)
        assert "Compiling" in caplog.text
        caplog.clear()
        both(x, dy)
    assert not caplog.text
