"""A batch that is sharded over devices stays so. These run on several CPU devices."""

import re

import jax
import keras
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType

import keras_layers
from keras_layers import ops
from tests.jax.calls import (
    UnpoolWithoutBatch,
    case_of,
    check,
    each_native_op,
    function_of,
    normal,
    others_of,
    with_gradient,
)
from tests.support.cases import make_case
from tests.support.kernels import running_natively, running_portable
from tests.support.samples import sample
from tests.support.table import NATIVE_OPS, OP, each_op
from tfops._jax import forms


def mesh_of(kind=AxisType.Auto, **sizes):
    sizes = sizes or {"batch": 4}
    kinds = (kind,) * len(sizes)
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), kinds, devices=jax.devices("cpu"))


def collectives(compiled):
    return set(
        re.findall(r"all-gather|all-to-all|all-reduce|collective-permute", compiled.as_text())
    )


def arguments_of(case, mesh, spec=None):
    arguments = (case.inputs["x"], case.inputs["dy"], others_of(case))
    return jax.device_put(arguments, jax.NamedSharding(mesh, spec or P("batch")))


def check_stays_sharded(case, program, arguments):
    compiled = jax.jit(program).lower(*arguments).compile()
    assert not collectives(compiled)
    with running_natively("cpu", 8):
        results = jax.block_until_ready(compiled(*arguments))
    check(case, results)
    for result in results.values():
        assert result.sharding.is_equivalent_to(arguments[0].sharding, result.ndim)


# An op that takes boxes has no batch to split along.
WITH_A_BATCH = [op for op in NATIVE_OPS if not op.function_name.startswith("roi_")]


@each_native_op(WITH_A_BATCH)
def test_nothing_is_gathered(op, partitioner):
    case = case_of(op, batch=8)
    check_stays_sharded(case, with_gradient(function_of(case)), arguments_of(case, mesh_of()))


@each_op([OP["max_pool"], OP["lrn"]])
def test_a_gradient_penalty_gathers_nothing(op, partitioner):
    case = case_of(op, batch=8)
    slope = jax.grad(lambda x: (function_of(case)(x) ** 2).sum())
    penalty = jax.jit(jax.grad(lambda x: (slope(x) ** 2).sum()))
    assert not collectives(penalty.lower(arguments_of(case, mesh_of())[0]).compile())


def test_a_batch_that_the_devices_do_not_divide(partitioner):
    x, mesh = normal(6, 8, 8, 3), mesh_of()

    def total(x, spec):
        x = jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, spec))
        y, indices = ops.max_pool(ops.lrn(x, 3, region="within_channel"), 2, return_indices=True)
        return (ops.max_unpool(y, indices, 8) ** 2).sum()

    whole = jax.NamedSharding(mesh, P())
    gradient = jax.jit(jax.grad(total), static_argnums=1, out_shardings=whole)
    with running_natively("cpu", 24):
        actual = gradient(x, P("batch")).block_until_ready()
    np.testing.assert_array_equal(actual, gradient(x, P()))


def test_scratch_is_split_with_the_batch(partitioner):
    within = sample((8, 3, 5, 6), size=3, alpha=1.0, region="within_channel")
    case = make_case(OP["lrn"], within, "float32", "channels_last")
    both, arguments = with_gradient(function_of(case)), arguments_of(case, mesh_of())
    assert re.search(r"tensor<8x\d+xui8>", jax.jit(both).lower(*arguments).as_text())
    check_stays_sharded(case, both, arguments)


@each_op([OP["max_pool_indices"], OP["max_unpool"]])
def test_explicit_axes(op):
    case, mesh = case_of(op, batch=8), mesh_of(AxisType.Explicit)
    both, arguments = with_gradient(function_of(case)), arguments_of(case, mesh)
    check_stays_sharded(case, both, arguments)
    with jax.set_mesh(mesh):
        check_stays_sharded(case, both, arguments)
        check(case, both(*arguments))
        with running_portable():
            check(case, jax.jit(both)(*arguments))


@each_op([OP["max_pool"], OP["max_unpool"]])
@pytest.mark.parametrize("sizes", [{"batch": 4}, {"batch": 2, "model": 2}], ids=["full", "partial"])
def test_shard_map(op, sizes):
    case, mesh = case_of(op, batch=8), mesh_of(**sizes)
    specs = {"in_specs": P("batch"), "out_specs": P("batch"), "axis_names": {"batch"}}
    function = jax.shard_map(function_of(case), mesh=mesh, **specs)
    check_stays_sharded(case, with_gradient(function), arguments_of(case, mesh))


def test_an_input_that_devices_share_in_shard_map_gets_the_sum_of_their_gradients():
    indices = np.arange(4, dtype="int32").reshape(4, 1, 1)
    unpool = jax.shard_map(
        lambda y, indices: ops.max_unpool(y, indices, 4),
        mesh=mesh_of(),
        in_specs=(P(), P("batch")),
        out_specs=P("batch"),
    )
    gradient = jax.grad(lambda y: (unpool(y, indices)[..., 0] * np.arange(1, 5)).sum())
    with running_natively("cpu", 4):
        assert jax.jit(gradient)(np.ones((1, 1, 1), "float32")).item() == 10


@pytest.mark.parametrize("spec", [P("batch", "model"), P(None, None, None, "model")], ids=str)
def test_another_sharded_axis_is_gathered(spec, partitioner):
    x, mesh = normal(4, 8, 8, 6), mesh_of(batch=2, model=2)
    step = jax.jit(jax.grad(lambda x: (ops.max_pool(ops.lrn(x, 3, 1.0), 3, 1) ** 2).sum()))
    expected = jax.device_get(step(jax.device_put(x, jax.devices("cpu")[0])))
    with running_natively("cpu", 16):
        actual = step(jax.device_put(x, jax.NamedSharding(mesh, spec))).block_until_ready()
    np.testing.assert_array_equal(actual, expected)


def test_gradients_by_sample_stay_sharded():
    case = case_of(OP["max_pool"], batch=8)

    def by_sample(x, dy, _):
        results = jax.vmap(with_gradient(function_of(case)))(x[:, None], dy[:, None])
        return jax.tree.map(lambda each: each[:, 0], results)

    for kind in (AxisType.Auto, AxisType.Explicit):
        check_stays_sharded(case, by_sample, arguments_of(case, mesh_of(kind)))


def test_an_op_whose_inputs_share_no_batch_is_not_split(partitioner):
    case = case_of(OP["max_unpool"], batch=8)
    op = UnpoolWithoutBatch(tuple(case.args["output_size"]), "channels_last")
    both = jax.jit(with_gradient(lambda y, others: forms.apply(op, y, others["indices"])))
    arguments = arguments_of(case, mesh_of())
    assert "all-gather" in collectives(both.lower(*arguments).compile())
    check(case, both(*arguments))


def test_keras_trains_data_parallel_and_exchanges_only_gradients(partitioner):
    x, y = normal(8, 8, 8, 3), normal(8, 2, seed=1)

    def trained():
        seeded = keras.initializers.GlorotUniform(seed=0)
        model = keras.Sequential(
            [
                keras.Input(x.shape[1:]),
                keras.layers.Dense(4, kernel_initializer=seeded),
                keras_layers.ZeroPadding2D(1),
                keras_layers.MaxPooling2D(3, 2),
                keras_layers.AveragePooling2D(2),
                keras.layers.Flatten(),
                keras.layers.Dense(2, kernel_initializer=seeded),
            ]
        )
        model.compile("sgd", "mse")
        model.make_train_function()
        step, programs = model.train_function, []

        def recording(state, batches):
            batch = next(batches)
            programs.append(jax.jit(model.train_step).lower(state, batch).compile())
            return step(state, iter([batch]))

        model.train_function = recording
        model.fit(x, y, batch_size=8, shuffle=False, verbose=0)
        return model.get_weights(), programs[0]

    with keras.device("cpu:0"):
        expected, _ = trained()
    distribution = keras.distribution.DataParallel(devices=keras.distribution.list_devices("cpu"))
    with distribution.scope(), running_natively("cpu", 24):
        weights, program = trained()
    assert collectives(program) == {"all-reduce"}
    for actual, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-6)
