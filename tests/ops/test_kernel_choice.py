"""Which kernel serves a call. Falling off a fast path fails here, without any timing."""

import contextlib
import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfops
from benchmarks.cases import HEADLINE
from tests.support.arrays import shape_in_layout, to_layout
from tests.support.kernels import kernels_of, running_on
from tests.support.table import NATIVE_OPS


@contextlib.contextmanager
def noting_kernels(target):
    """Gives a set that, after the block, holds the kernels that ran, as "pool/tiled"."""
    before, ran = tfops.launch_counts(by_kernel=True), set()
    with running_on(target):
        yield ran
    after = tfops.launch_counts(by_kernel=True)
    ran.update(name.removeprefix(f"{target}/") for name in after if after[name] > before[name])


def both_passes(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nest.flatten(function(x))[0]
    return tape.gradient(y, x).numpy()


def test_the_samples_that_the_oracle_judges_reach_every_kernel(device, request):
    rng = np.random.default_rng(0)
    # Every instruction set has the same lists.
    for target in kernels_of(device)[0 if request.config.getoption("--slow") else -1 :]:
        with noting_kernels(target) as ran:
            for op in NATIVE_OPS:
                # A GPU has kernels that resize only 16-bit values.
                narrow = ["bfloat16"] if (device, op.name) == ("gpu", "resize") else []
                for sample, dtype in itertools.product(op.samples.sweep, ["float32", *narrow]):
                    others = op.make_tensors(sample, rng)
                    for layout in ("channels_last", "channels_first"):
                        args = {**sample.args, **op.fixed_args, "data_format": layout}
                        args.update({name: to_layout(v, layout) for name, v in others.items()})
                        x = tf.ones(shape_in_layout(sample.shape, layout), dtype)
                        both_passes(lambda x, op=op, args=args: op.function(x, **args), x)
        listed = {name for name in tfops.launch_counts(by_kernel=True) if name.startswith(target)}
        assert {f"{target}/{name}" for name in ran} == listed


def expected_kernels(case, dtype, device, data_format):
    if case.op == "lrn":
        return {"lrn/five" if (device, dtype) == ("cpu", "float32") else "lrn/across"}
    if case.op == "pad":
        return {"pad/shift" if device == "gpu" else "pad/general"}
    if device == "gpu":
        return {"pool/tiled", "pool/tiled_grad"}
    # With whole vectors of channels, the general kernel has unrolled code for these windows.
    return {"pool/rows" if data_format == "channels_first" else "pool/general"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("case", HEADLINE, ids=lambda case: case.name)
def test_the_headline_cases_take_their_kernels(case, dtype, device, data_format):
    window = (case.size, case.stride, case.padding)
    layout = {"data_format": data_format}
    function = {
        "lrn": lambda x: tfops.lrn(x, case.size, **layout),
        "max": lambda x: tfops.max_pool(x, *window, ceil_mode=case.ceil_mode, **layout),
        "avg": lambda x: tfops.avg_pool(x, *window, ceil_mode=case.ceil_mode, **layout),
        "pad": lambda x: tfops.zero_pad(x, case.padding, **layout),
    }[case.op]
    x = tf.ones(shape_in_layout((2, case.channels, case.side, case.side), data_format), dtype)
    for target in kernels_of(device):
        with noting_kernels(target) as ran:
            both_passes(function, x)
        assert ran == expected_kernels(case, dtype, device, data_format)


@pytest.mark.parametrize(
    ("function", "shape", "window", "expected"),
    [
        (tfops.avg_pool, (1, 1, 64, 64), (31, 1, 15), {"pool/separable"}),
        (tfops.avg_pool, (1, 32, 500), (45, 1), {"pool/separable"}),
        (tfops.max_pool, (1, 32, 19, 19), (13, 1, 6), {"pool/separable", "pool/scatter"}),
        (tfops.max_pool, (1, 32, 8, 14, 14), ((4, 2, 2), 1), {"pool/separable"}),
        # The fastest tiles for these would take too much memory.
        (tfops.avg_pool, (1, 35, 41, 41, 41), (7, (1, 2, 2), 3), {"pool/separable"}),
        (tfops.avg_pool, (1, 16, 52, 52, 52), (45, 1, 22), {"pool/separable"}),
        (tfops.lp_pool, (1, 32, 19, 19), (9, 1), {"lp/separable"}),
    ],
)
def test_long_windows_take_one_axis_at_a_time(function, shape, window, expected, data_format):
    with tf.device("/CPU:0"):
        x = tf.ones(shape_in_layout(shape, data_format))
        for target in kernels_of("cpu"):
            with noting_kernels(target) as ran:
                both_passes(lambda x: function(x, *window, data_format=data_format), x)
            assert ran == expected


@pytest.mark.parametrize(
    ("function", "shape", "stride"),
    [
        (tfops.max_pool, (1, 9, 9, 48), 1),
        (tfops.avg_pool, (1, 9, 9, 48), 1),
        (tfops.max_pool, (1, 4, 8, 8, 48), 2),
    ],
)
def test_short_windows_over_many_channels_take_one_pass(function, shape, stride):
    with tf.device("/CPU:0"):
        for target in kernels_of("cpu"):
            with noting_kernels(target) as ran:
                both_passes(lambda x: function(x, 2, stride), tf.ones(shape))
            assert ran == {"pool/general"}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    ("function", "shape", "window", "expected"),
    [
        (tfops.avg_pool, (1, 1, 64, 64), (31, 1, 15), {"pool/separable"}),
        (tfops.avg_pool, (1, 32, 500), (45, 1), {"pool/separable"}),
        (tfops.avg_pool, (2, 32, 14, 14), (14,), {"pool/long", "pool/global_grad"}),
        (tfops.max_pool, (1, 32, 19, 19), (13, 1, 6), {"pool/separable", "pool/scatter"}),
        (tfops.max_pool, (1, 32, 19, 19), (17, 1, 8), {"pool/separable", "pool/fixed_point"}),
        (tfops.lp_pool, (1, 32, 19, 19), (9, 1), {"lp/separable"}),
    ],
)
def test_long_windows_take_their_kernels_on_a_gpu(
    function, shape, window, expected, dtype, data_format
):
    x = tf.ones(shape_in_layout(shape, data_format), dtype)
    with noting_kernels("cuda") as ran:
        both_passes(lambda x: function(x, *window, data_format=data_format), x)
    assert ran == expected


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("function", [tfops.max_pool, tfops.avg_pool])
@pytest.mark.parametrize(
    ("shape", "window", "data_format"),
    [
        ((2, 16, 16, 48), (2, 1), "channels_last"),
        ((2, 16, 16, 48), (1, 2), "channels_last"),
        ((8, 64, 16), (3, 1, 1), "channels_last"),
        ((8, 16, 64), (3, 1, 1), "channels_first"),
        ((8, 16, 64), (3, 2, 1), "channels_first"),
        ((8, 16, 64), (2, 2), "channels_first"),
    ],
)
def test_short_windows_take_tiles_on_a_gpu(function, shape, window, dtype, data_format):
    with noting_kernels("cuda") as ran:
        both_passes(lambda x: function(x, *window, data_format=data_format), tf.ones(shape, dtype))
    assert ran == {"pool/tiled", "pool/tiled_grad"}


@pytest.mark.parametrize("interpolation", ["nearest", "linear"])
def test_doubling_takes_the_kernels_for_short_filters(interpolation, device, data_format):
    x = tf.ones(shape_in_layout((2, 32, 24, 24), data_format), "bfloat16")
    expected = {
        ("cpu", "channels_last"): "resize/pixels",
        ("cpu", "channels_first"): "resize/lines",
    }.get((device, data_format), "resize/walk")
    for target in kernels_of(device):
        with noting_kernels(target) as ran:
            tfops.resize(x, 48, interpolation, data_format=data_format).numpy()
        assert ran == {expected}


def test_the_counts_by_kernel_add_up_to_the_released_ones():
    tfops.lrn(tf.ones((1, 4)))
    by_kernel = tfops.launch_counts(by_kernel=True)
    assert tfops.launch_counts() == {
        target: sum(count for name, count in by_kernel.items() if name.startswith(f"{target}/"))
        for target in ("baseline", "avx2", "avx512", "cuda")
    }
