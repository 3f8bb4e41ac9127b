"""Sizes that are unknown, dynamic or zero, and the kinds of value that a function takes."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import oracle
from tests.support.arrays import assert_close, shape_in_layout
from tests.support.cases import (
    batch_runner,
    check_all,
    each_mode,
    in_mode,
    make_case,
    make_cases,
)
from tests.support.kernels import least_launches, running_natively, running_portable
from tests.support.samples import Sample
from tests.support.table import NATIVE_OPS, OP, POOLING_OPS, REGION_OPS, each_op


def with_unknown_sizes(case, mode):
    """Traces the case once, for inputs of any size."""
    specs = {
        name: tf.TensorSpec([None] * array.ndim, array.dtype) for name, array in case.inputs.items()
    }
    return in_mode(
        lambda inputs: case.forward_and_backward(**inputs), mode, input_signature=[specs]
    )


def two_sizes(op, sample, data_format):
    grown = Sample(tuple(size + axis + 1 for axis, size in enumerate(sample.shape)), sample.args)
    return make_cases(op, [sample, grown], "float32", data_format)


def samples_to_trace(op, mode):
    """One with ceil mode and uneven padding, and one with "same"; compiling is slow."""
    return op.samples.core[2:4] if mode == "xla" else op.samples.core


@each_op()
@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_unknown_sizes(op, data_format, device, mode):
    for sample in samples_to_trace(op, mode):
        cases = two_sizes(op, sample, data_format)
        run = with_unknown_sizes(cases[0], mode)
        for case in cases:
            with running_natively(device, least_launches(op, mode, 2)):
                case.check(run(case.tensors()))


@each_op(NATIVE_OPS)
def test_portable_with_unknown_sizes(op, data_format, device):
    # Tracing a portable form is slow, so each layout gets one of the samples.
    sample = samples_to_trace(op, "xla")[data_format == "channels_last"]
    cases = two_sizes(op, sample, data_format)
    with running_portable():
        run = with_unknown_sizes(cases[0], "graph")
        check_all(cases, [run(case.tensors()) for case in cases])


@each_op()
@pytest.mark.parametrize("unknown_axes", [(), (0,), (0, 2)], ids=["none", "batch", "two"])
def test_shape_inference_keeps_what_is_known(op, unknown_axes, data_format):
    for sample in op.samples.core[:3]:
        case = make_case(op, sample, "float32", "channels_first")
        case.args["data_format"] = data_format

        def blurred(array):
            shape = [None if i in unknown_axes else size for i, size in enumerate(array.shape)]
            return list(shape_in_layout(shape, data_format))

        specs = {name: tf.TensorSpec(blurred(a), a.dtype) for name, a in case.inputs.items()}
        traced = in_mode(case.forward_and_backward, "graph").get_concrete_function(**specs)
        for name, output in traced.structured_outputs.items():
            exact = shape_in_layout(case.expected[name].shape, data_format)
            assert output.shape.is_compatible_with(exact), (name, str(case))
            assert output.shape.is_subtype_of(tf.TensorShape(blurred(case.expected[name])))


def emptied(op, data_format):
    """Cases with an empty batch, and with no channels."""
    samples = [
        Sample((*sizes, *sample.shape[2:]), sample.args)
        for sample in [op.samples.core[0], op.samples.core[-1]]
        for sizes in [(0, 3), (2, 0)]
    ]
    return make_cases(op, samples, "float32", data_format)


@each_op()
@each_mode
def test_no_images_or_no_channels_give_an_empty_result(op, data_format, device, mode):
    cases = emptied(op, data_format)
    check_all(cases, batch_runner(cases, mode)())


@each_op(NATIVE_OPS)
def test_portable_gives_an_empty_result(op, data_format, device):
    cases = emptied(op, data_format)
    with running_portable():
        check_all(cases, batch_runner(cases, "eager")())


@each_mode
def test_lrn_and_padding_accept_an_image_without_rows(data_format, device, mode):
    cases = [
        make_case(OP[name], Sample((2, 3, 0, 4), args), "float32", data_format)
        for name, args in [
            ("lrn", {}),
            ("lrn", {"region": "within_channel"}),
            ("zero_pad", {"padding": 1}),
            ("pad", {"padding": (1, -2), "value": 2.0}),
        ]
    ]
    check_all(cases, batch_runner(cases, mode)())


@each_op(POOLING_OPS)
@pytest.mark.parametrize("mode", ["graph", "xla"])
@pytest.mark.parametrize("rows", [0, 2])
def test_a_size_found_too_small_at_run_time_is_an_error(op, rows, device, mode):
    run = in_mode(
        lambda x: op.function(x, 3, **op.fixed_args),
        mode,
        input_signature=[tf.TensorSpec([None] * 4)],
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.zeros((1, rows, 5, 2)))


@each_op([op for op in NATIVE_OPS if not op.random and op not in REGION_OPS])
def test_xla_takes_a_batch_size_that_depends_on_the_data(op, data_format, device):
    first = op.samples.core[0]
    case = make_case(op, Sample((3, *first.shape[1:]), first.args), "float32", data_format)
    keep = np.array([True, False, True, True, False])

    def with_dropped_images(array):
        padded = np.full((len(keep), *array.shape[1:]), 5, array.dtype)
        padded[keep] = array
        return tf.identity(padded)

    @tf.function(jit_compile=True, autograph=False)
    def run(inputs, keep):
        kept = {name: tf.boolean_mask(tensor, keep) for name, tensor in inputs.items()}
        results = case.forward_and_backward(**kept)
        return results, tf.reduce_sum(tf.abs(results["y"]))

    inputs = {name: with_dropped_images(array) for name, array in case.inputs.items()}
    results, total = run(inputs, tf.identity(keep))
    case.check(results)
    np.testing.assert_allclose(total, np.abs(case.expected["y"]).sum(), rtol=1e-5)


@each_op(NATIVE_OPS)
def test_xla_takes_slices_of_larger_tensors(op, device):
    """On a GPU, XLA hands the kernel a part of the larger buffer."""
    case = make_case(op, op.samples.core[0], "float32", "channels_last")

    @tf.function(jit_compile=True, autograph=False)
    def run(inputs):
        return case.forward_and_backward(**{name: tensor[1:] for name, tensor in inputs.items()})

    case.check(
        run({name: tf.identity(np.concatenate([a[:1], a])) for name, a in case.inputs.items()})
    )


def test_xla_draws_for_a_batch_size_that_depends_on_the_data_only_without_a_seed(device):
    @tf.function(jit_compile=True, autograph=False)
    def run(x, keep, seed=None):
        return tfops.stochastic_pool(tf.boolean_mask(x, keep), 2, training=True, seed=seed)

    x = tf.constant([[[0.0], [1.0]], [[2.0], [0.0]], [[3.0], [-1.0]]])
    keep = tf.constant([True, False, True])
    assert_close(run(x, keep), [[[1]], [[3]]], "float32")
    with pytest.raises(tf.errors.InvalidArgumentError, match="compile-time constant"):
        run(x, keep, (1, 2))


@each_op([OP["lrn"], OP["max_pool"], OP["avg_pool"]])
def test_xla_refuses_another_axis_that_depends_on_the_data(op, device):
    @tf.function(jit_compile=True, autograph=False)
    def run(x, keep):
        return op.function(tf.boolean_mask(x, keep, axis=1), 3, data_format="channels_first")

    with pytest.raises(tf.errors.InvalidArgumentError, match="only the batch size"):
        run(tf.ones((2, 4, 6, 6)), tf.constant([True, False, True, True]))


@each_op()
@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.asfortranarray, np.ndarray.tolist, tf.Variable],
    ids=["array", "strided", "list", "variable"],
)
def test_any_tensor_like_input(op, convert):
    case = make_case(op, op.samples.small[0], "float32", "channels_last")
    del case.args["data_format"]  # Which is the default.
    case.check(case.forward(**{**case.inputs, "x": convert(case.inputs["x"])}))


@each_op(NATIVE_OPS)
def test_inputs_are_left_unchanged(op, device):
    case = make_case(op, op.samples.core[0], "float32", "channels_last")
    tensors = case.tensors()
    case.forward_and_backward(**tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(tensor, case.inputs[name])


def test_numpy_integers_and_lists_are_sizes_too():
    x = np.random.default_rng(0).normal(size=(1, 2, 7, 8))
    y = tfops.max_pool(
        x, np.int64(3), [np.int32(2), 1], [[1, 0], [0, 2]], data_format="channels_first"
    )
    assert_close(y, oracle.max_pool(x, 3, (2, 1), ((1, 0), (0, 2))).y, "float64")


@each_op(POOLING_OPS)
def test_a_huge_window_on_a_small_input_costs_only_its_real_cells(op, device):
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)
    args = {**op.fixed_args, "data_format": "channels_first"}
    with running_natively(device):
        huge = tf.nest.flatten(op.function(x, 2**30, 2**30, (2**30 - 5, 0), **args))
        plain = tf.nest.flatten(op.function(x, 5, **args))
        share = 5 / 2**30 if args.get("count_include_pad") else 1
        assert_close(huge[0], share * plain[0].numpy(), "float32")
        np.testing.assert_array_equal(huge[1:], plain[1:])
