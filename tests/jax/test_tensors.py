"""Indices without 64-bit mode, odd tensors, memory, and what a GPU is given."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfops
from keras_layers import ops
from tests.jax.calls import (
    case_of,
    custom_calls,
    each_native_op,
    function_of,
    normal,
    with_gradient,
)
from tests.support.kernels import running_natively
from tests.support.table import NATIVE_OPS


def test_a_window_too_long_for_byte_offsets_needs_no_64_bit_mode(device):
    x = normal(2, 600, 3)

    def round_trip(x):
        y, indices = ops.max_pool(x, 600, return_indices=True)
        return ops.max_unpool(y, indices, 600).sum(), indices

    with running_natively(device, 4):
        gradient, indices = jax.device_get(jax.grad(round_trip, has_aux=True)(x))
    assert indices.dtype == np.int32
    np.testing.assert_array_equal(indices, x.argmax(1, keepdims=True))
    np.testing.assert_array_equal(gradient, x == x.max(1, keepdims=True))


def test_indices_that_int32_cannot_hold_are_refused():
    x = jax.ShapeDtypeStruct((1, 2**16, 2**15 + 2, 1), "float16")

    def indices(x):
        return ops.max_pool(x, 2, return_indices=True)[1]

    with pytest.raises(ValueError, match=r"`x` .* int32 .*jax_enable_x64.*\(1, 65536, 32770, 1\)"):
        jax.eval_shape(indices, x)
    with jax.enable_x64(True):
        assert jax.eval_shape(indices, x).dtype == np.int64


def test_an_array_that_32_bits_cannot_hold_is_refused():
    assert ops.pad(np.int64([[[-(2**31)]]]), 1, "edge").ravel().tolist() == [-(2**31)] * 3
    with pytest.raises(ValueError, match=r"`x` must fit int32.*jax_enable_x64.* to 2147483648"):
        ops.pad(np.int64([[[2**31]]]), 1)
    with pytest.raises(TypeError, match=r"`x` .*1099511627776"):
        ops.pad([[[2**40]]], 1)


def test_a_seed_may_be_a_key():
    def sample(seed):
        return ops.stochastic_pool(np.abs(normal(1, 64, 2)), 2, training=True, seed=seed)

    np.testing.assert_array_equal(jax.jit(sample)(jax.random.key(3)), sample((0, 3)))


def test_a_tangent_promotes_no_rank():
    x = np.float32([[[1, 4], [3, 2]]])
    with jax.numpy_rank_promotion("raise"):
        _, tangent = jax.jvp(lambda x: ops.max_pool(x, 2), [x], [-x])
    assert tangent.tolist() == [[[-3, -4]]]


def test_an_index_out_of_range_is_an_error_on_the_host():
    y, indices = jax.device_put((np.ones((1, 2, 1), "f"), np.int32([[[0], [4]]])), cpu())
    with pytest.raises(ValueError, match=r"`indices` must be from 0 to 3.* from 0 to 4"):
        ops.max_unpool(y, indices, 4)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="`indices`"):
        jax.jit(lambda *both: ops.max_unpool(*both, 4))(y, indices).block_until_ready()


def cpu():
    return jax.devices("cpu")[0]


@pytest.mark.parametrize("shape", [(0, 4, 4, 2), (2, 4, 4, 0)])
def test_an_empty_tensor(shape, device):
    x, pooled = jnp.zeros(shape), (shape[0], 2, 2, shape[3])
    results = with_gradient(lambda x: ops.max_pool(ops.lrn(x), 2))(x, jnp.zeros(pooled))
    assert (results["y"].shape, results["dx"].shape) == (pooled, shape)


def test_an_eager_derivative_keeps_the_offsets_and_not_the_input(device):
    _, pull_back = jax.vjp(lambda x: ops.max_pool(x, 2), jnp.ones((2, 8, 8, 3)))
    assert [(x.dtype, x.shape) for x in jax.tree.leaves(pull_back)] == [("uint8", (2, 4, 4, 3))]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("function", [lambda x, **k: ops.max_pool(x, 3, 2, **k), ops.lrn])
def test_a_compiled_step_holds_no_copy_of_the_input(function, dtype, data_format, device):
    x = jax.ShapeDtypeStruct((8, 32, 32, 32), dtype)
    both = with_gradient(lambda x: function(x, data_format=data_format))
    dy = jax.eval_shape(lambda x: function(x, data_format=data_format), x)
    memory = jax.jit(both).lower(x, dy).compile().memory_analysis()
    assert memory.temp_size_in_bytes < x.size * x.dtype.itemsize / 4


def test_a_loop_does_not_stack_the_inputs_of_a_pooling(device):
    def total(scales, x):
        return jax.lax.map(lambda scale: ops.max_pool(jnp.sin(x) + scale, 4).sum(), scales).sum()

    scales, x = jnp.ones(32), jnp.ones((4, 32, 32, 8))
    memory = jax.jit(jax.grad(total)).lower(scales, x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * x.nbytes


def lowered_for(platform, case):
    traced = jax.jit(with_gradient(function_of(case))).trace(case.inputs["x"], case.inputs["dy"])
    return traced.lower(lowering_platforms=(platform,)).as_text()


@each_native_op()
def test_a_gpu_gets_the_custom_call_except_for_zero_padding(op):
    if not tfops.info()["cuda_architectures"]:
        pytest.skip("needs a core with CUDA")
    text = lowered_for("cuda", case_of(op))
    if op.launches_under_xla:
        assert custom_calls(text) >= 2
    elif op.function_name == "zero_pad":
        assert (custom_calls(text), text.count("stablehlo.pad")) == (0, 2)


def test_another_platform_gets_the_portable_form():
    assert custom_calls(lowered_for("tpu", case_of(NATIVE_OPS[0]))) == 0


def test_a_program_long_enough_for_a_cuda_graph_follows_its_input(device):
    def chain(x):
        for _ in range(4):
            y, indices = ops.max_pool(ops.lrn(ops.zero_pad(x, 1)), 2, return_indices=True)
            x = ops.avg_pool(ops.max_unpool(y, indices, 18), 3, 1)
        return (x * x).sum()

    step = jax.jit(jax.value_and_grad(chain))
    last = jax.devices(device)[-1]
    inputs = [jax.device_put(normal(4, 16, 16, 8, seed=seed), last) for seed in range(5)]
    with running_natively(device, 16):
        results = jax.device_get([step(x) for x in inputs * 2])
    for x, (total, gradient) in zip(inputs * 2, results, strict=True):
        expected = jax.value_and_grad(chain)(x)  # One kernel at a time.
        np.testing.assert_allclose(total, expected[0], rtol=1e-5)
        np.testing.assert_array_equal(gradient, expected[1])
