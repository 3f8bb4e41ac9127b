"""Outputs and gradients, over type, layout, device, mode and instruction set."""

import pytest
import tensorflow as tf

from tests.support.arrays import DTYPES, each_dtype
from tests.support.cases import (
    Case,
    batch_runner,
    check_all,
    check_on_every_kernel,
    each_mode,
    make_cases,
    normal_values,
    special_values,
)
from tests.support.kernels import (
    running_natively,
    running_portable,
)
from tests.support.table import NATIVE_OPS, OP, OPS, each_op


def core_cases(op, dtype, data_format):
    cases = make_cases(op, op.samples.core, dtype, data_format)
    if op.native:
        cases += make_cases(op, op.samples.core[:2], dtype, data_format, special_values)
    return cases


@each_op()
@each_dtype
@each_mode
@pytest.mark.slow
def test_every_mode(op, dtype, data_format, device, mode):
    check_on_every_kernel(core_cases(op, dtype, data_format), device, mode)


@each_op([op for op in OPS if not op.thorough], always=True)
def test_a_share_of_every_type_and_mode(op, data_format, device):
    """Stands in for the tests that these ops take only with --ci."""
    first = data_format == "channels_first"
    for i, dtype in enumerate(DTYPES):
        cases = core_cases(op, dtype, data_format)
        cases += make_cases(op, op.samples.sweep[2 * i + first :: 24], dtype, data_format)
        check_on_every_kernel(cases, device, "eager")
    cases = core_cases(op, "float32", data_format)
    check_on_every_kernel(cases[2:3], device, "graph" if first else "xla")
    with running_portable():
        check_all(cases[first::2], batch_runner(cases[first::2], "eager")())


def share_of_sweep(op, dtype, device):
    """Returns the samples to try with plain values, and those to try with special ones.

    CUDA chooses other kernels for each type, so there every sample gets both. The CPU's kernels
    are one source for all types. The steps share no factor with the sweep's periods, so each share
    holds every kind of sample.
    """
    sweep, start = op.samples.sweep, DTYPES.index(dtype)
    if not op.native:
        return sweep, []
    if device == "gpu":
        return sweep, sweep
    if dtype == "float32":
        return sweep, sweep[::4]
    return sweep[start::4], sweep[start::13]


# `max_pool_indices` runs every kernel that `max_pool` does under a tape, and `max_pool_all_ties`
# the one that it runs without.
@each_op([op for op in OPS if op.name != "max_pool"])
@each_dtype
def test_every_specialised_kernel(op, dtype, data_format, device):
    plain, special = share_of_sweep(op, dtype, device)
    cases = make_cases(op, plain, dtype, data_format)
    cases += make_cases(op, special, dtype, data_format, special_values)
    check_on_every_kernel(cases, device, "eager")


@pytest.mark.slow
@each_op(NATIVE_OPS)
@each_dtype
@pytest.mark.parametrize("values", [normal_values, special_values], ids=["plain", "special"])
def test_the_whole_sweep_on_the_cpu(op, dtype, values, data_format):
    cases = make_cases(op, op.samples.sweep, dtype, data_format, values)
    with tf.device("/CPU:0"):
        check_on_every_kernel(cases, "cpu", "eager")


@each_op(NATIVE_OPS)
@each_mode
def test_forward_alone(op, data_format, device, mode):
    check_on_every_kernel(core_cases(op, "float32", data_format), device, mode, Case.forward)


@each_op(NATIVE_OPS)
def test_xla_splits_large_tensors_over_threads(op, data_format, device):
    cases = make_cases(op, op.samples.sweep[-4:], "float32", data_format)
    check_on_every_kernel(cases, device, "xla")


def test_xla_pads_with_the_native_kernel_on_the_cpu(data_format):
    op = OP["zero_pad"]
    cases = make_cases(op, op.samples.core, "float32", data_format)
    with tf.device("/CPU:0"), running_natively("cpu", 2 * len(cases)):
        check_all(cases, batch_runner(cases, "xla")())


@each_op(NATIVE_OPS)
def test_a_traced_function_holds_the_native_ops(op):
    (case,) = make_cases(op, op.samples.core[:1], "float32", "channels_last")
    traced = tf.function(case.forward_and_backward, autograph=False)
    graph = traced.get_concrete_function(**case.tensors()).graph
    native = {node.type for node in graph.get_operations() if node.type.startswith("Tfops")}
    assert any("Grad" in name for name in native), native
    assert any("Grad" not in name for name in native), native


@each_op()
def test_under_autograph(op, caplog):
    (case,) = make_cases(op, op.samples.core[:1], "float32", "channels_last")
    case.check(tf.function(case.forward_and_backward)(**case.tensors()))
    assert "AutoGraph could not transform" not in caplog.text


@each_op(NATIVE_OPS)
@each_dtype
def test_portable(op, dtype, data_format, device):
    cases = core_cases(op, dtype, data_format)
    if dtype != "float32":  # A portable form's geometry does not depend on the type.
        cases = [cases[2], cases[-1]]
    with running_portable():
        check_all(cases, batch_runner(cases, "eager")())


@each_op(NATIVE_OPS)
@pytest.mark.parametrize(
    ("mode", "data_format"), [("graph", "channels_first"), ("xla", "channels_last")]
)
def test_traced_portable(op, data_format, device, mode):
    cases = make_cases(op, op.samples.core[:1], "float32", data_format, special_values)
    with running_portable():
        check_all(cases, batch_runner(cases, mode)())
