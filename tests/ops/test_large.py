"""Every op on more than 2**31 elements, where 32-bit index arithmetic would wrap.

Run these in one process (`pytest --large tests/ops/test_large.py`): each holds up to 18 GB, but
for the gradients of LRN within a channel and of dense stochastic inference, which take 31 GB. The
same checks always run on a small tensor, so that they stay in working order.
"""

import dataclasses
import math
import os

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import oracle
from tests.support.arrays import assert_close, from_layout, shape_in_layout
from tests.support.kernels import running_natively
from tests.support.table import OP, POOLING_OPS

LARGE, SMALL = 2**31 + 2**24, 2**17

# A shape, channels first, in which None is the long axis, and the layout to store it in.
ARRANGEMENTS = {
    "batch-last": ((None, 8, 6, 10), "channels_last"),
    "batch-first": ((None, 5, 6, 16), "channels_first"),
    "image": ((1, 8, None, 30), "channels_last"),
    "plane": ((1, 1, None, 248), "channels_first"),
}
STRIP, MARGIN = 16, 4  # Rows that the oracle is given, and those of them that lack neighbours.


@dataclasses.dataclass
class Long:
    """A float16 tensor with one long axis, of batch entries or image rows. Both are "rows" here."""

    x: tf.Tensor
    axis: int
    rows: int
    data_format: str
    device: str

    def strip(self, tensor, start, count):
        """Reads some rows of a tensor arranged as `x` is, and returns them channels first."""
        shape = list(tensor.shape)
        axis = self.axis and (1 if self.data_format == "channels_last" else 2)
        matrix = tf.reshape(tensor, [shape[axis], -1])
        rows = tf.slice(matrix, np.array([start, 0]), np.array([count, matrix.shape[1]])).numpy()
        shape[axis] = count
        rows = from_layout(rows.reshape(shape), self.data_format)
        return rows if rows.dtype == np.int64 else rows.astype(np.float64)

    def strips(self):
        """Gives (start, count) at the ends, between them, and where offsets pass 2**30, 2**31."""
        row = math.prod(self.x.shape) // self.rows
        centres = [
            *np.linspace(0, self.rows, 8)[:-1].astype(int).tolist(),
            2**30 // row,
            2**31 // row,
        ]
        starts = {max(centre - STRIP // 2, 0) // 2 * 2 for centre in centres}
        last = (self.rows - STRIP) // 2 * 2
        return [*((start, STRIP) for start in starts if start < last), (last, self.rows - last)]

    def check(self, tensor, expected, start, strip, dtype="float16"):
        """Compares the rows of `tensor` from `start`, but for those that the strip's cuts reach."""
        actual = self.strip(tensor, start, expected.shape[self.axis])
        before = 0 if strip[0] == 0 else MARGIN
        after = 0 if sum(strip) == self.rows else MARGIN - 1
        rows = range(before, expected.shape[self.axis] - after)
        assert rows
        actual, expected = actual.take(rows, self.axis), expected.take(rows, self.axis)
        assert_close(actual.astype(dtype), expected, dtype, f"rows from {start}")


def settings():
    for size, size_marks in [(SMALL, []), (LARGE, [pytest.mark.large])]:
        for device, device_marks in [("cpu", []), ("gpu", [pytest.mark.gpu])]:
            for name in ARRANGEMENTS:
                label = f"{'large' if size_marks else 'small'}-{device}-{name}"
                yield pytest.param((size, device, name), marks=size_marks + device_marks, id=label)


@pytest.fixture(scope="module", params=list(settings()))
def stored(request):
    size, device, name = request.param
    shape, data_format = ARRANGEMENTS[name]
    axis = shape.index(None)
    rows = size // math.prod(filter(None, shape)) + 1
    shape = shape_in_layout([rows if n is None else n for n in shape], data_format)
    # The period is prime, so an offset that wraps reads other values.
    period = np.random.default_rng(0).normal(size=1_000_003).astype(np.float16)
    with tf.device(f"/{device.upper()}:0"):
        x = tf.identity(np.resize(period, shape))
    return Long(x, axis, rows, data_format, device)


@pytest.fixture
def long(stored, request):
    name = request.node.callspec.params.get("name", "")
    is_one_plane = stored.x.shape[:2] == (1, 1)
    limits_planes = name.startswith(("adaptive", "roi", "multilevel_roi"))
    if limits_planes and is_one_plane and math.prod(stored.x.shape) >= 2**31:
        pytest.skip("the op refuses so large a plane")
    with tf.device(f"/{stored.device.upper()}:0"), running_natively(stored.device):
        yield stored


STRIDED = {"pool_size": 3, "strides": 2, "ceil_mode": True}
DENSE = {"pool_size": 3, "strides": 1, "padding": 1}  # The result is as large as the input.
WIDE = {"pool_size": (3, 9), "strides": 1, "padding": (1, 4)}
CALLS = {
    "lrn": (OP["lrn"], {"alpha": 1.0}),
    "lrn_within_channel": (OP["lrn"], {"size": 3, "alpha": 1.0, "region": "within_channel"}),
    "zero_pad": (OP["zero_pad"], {"padding": ((1, 0), (0, 1))}),
    **{op.name: (op, {**STRIDED, **op.fixed_args}) for op in POOLING_OPS},
    **{
        f"{name}_dense": (OP[name], {**DENSE, **OP[name].fixed_args})
        for name in ["max_pool", "avg_pool", "stochastic_inference"]
    },
    **{f"{name}_wide": (OP[name], WIDE) for name in ["max_pool", "avg_pool"]},
    "reflect": (OP["pad"], {"padding": ((1, 0), (0, 2)), "mode": "reflect"}),
    "replicate": (OP["pad"], {"padding": ((0, 1), (2, -1)), "mode": "replicate"}),
    "max_pool_dilated": (OP["max_pool"], {**STRIDED, "dilation_rate": (1, 2)}),
    "avg_pool_dilated": (OP["avg_pool"], {**DENSE, "pool_size": 2, "dilation_rate": 2}),
    "resize": (OP["resize"], {"scale_factor": (1, 0.5), "antialias": True}),
    "resize_up": (OP["resize"], {"scale_factor": (1, 1.1)}),
    "adaptive_avg_pool": (OP["adaptive_avg_pool"], {"output_size": (None, 7)}),
    "adaptive_indices": (
        OP["adaptive_indices"],
        {"output_size": (None, 3), "return_indices": True},
    ),
}
# Indices take eight bytes each, so these windows are fewer.
CALLS["max_pool_indices"][1].update(pool_size=(3, 4), strides=(2, 4))


def gradient_fits(name, long):
    if name not in ("lrn_within_channel", "stochastic_inference_dense") or long.device == "gpu":
        return True
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory > 16 * math.prod(long.x.shape)


@pytest.mark.parametrize("name", CALLS)
def test_forward_and_backward(name, long):
    op, args = CALLS[name]
    with tf.GradientTape() as tape:
        tape.watch(long.x)
        y, *indices = tf.nest.flatten(op.function(long.x, **args, data_format=long.data_format))
    # With y as dy, one tensor less is held.
    dx = tape.gradient(y, long.x, y) if gradient_fits(name, long) else None
    if op.random:
        draws = tf.random.stateless_uniform(y.shape, args["seed"], alg="philox")

    stride = np.ravel(args.get("strides", 1))[0] if long.axis else 1
    for strip in long.strips():
        x, start = long.strip(long.x, *strip), strip[0] // stride
        if op.random:
            count = oracle.Windows(x.shape, **STRIDED).output_shape[long.axis]
            expected = oracle.stochastic_pool_training(
                x, long.strip(draws, start, count), compute_type=np.float32, **STRIDED
            )
        else:
            expected = op.reference(x, args)
        long.check(y, expected.y, start, strip)
        if dx is not None:
            dy = long.strip(y, start, expected.y.shape[long.axis])
            long.check(dx, expected.gradient(dy), strip[0], strip)
        if indices:
            first_cell = strip[0] * x.shape[3] if long.axis else 0
            long.check(indices[0], expected.indices + first_cell, start, strip, "int64")
    if not gradient_fits(name, long):
        pytest.skip("the result is right, but this host has too little memory for the gradient")
    assert dx is not None


def test_unpooling(long):
    layout = {"data_format": long.data_format}
    window = {"pool_size": (2, 4), "ceil_mode": True, "return_indices": True}
    size = long.x.shape[1:3] if long.data_format == "channels_last" else long.x.shape[2:]
    y, indices = tfops.max_pool(long.x, **window, **layout)
    with tf.GradientTape() as tape:
        tape.watch(y)
        unpooled = tfops.max_unpool(y, indices, tuple(size), **layout)
    dy = tape.gradient(unpooled, y, long.x)

    for strip in long.strips():
        x = long.strip(long.x, *strip)
        pooled = oracle.max_pool(x, **window)
        expected = oracle.max_unpool(pooled.y, pooled.indices, x.shape[2:])
        long.check(unpooled, expected.y, strip[0], strip)
        long.check(dy, expected.gradient(x), strip[0] // (2 if long.axis else 1), strip)


def at_the_second_level(x, boxes, box_indices, data_format, **args):
    settings = {"spatial_scales": (2, 1), "canonical_size": 1, "data_format": data_format}
    return tfops.multilevel_roi_align(
        [tf.stop_gradient(x), x], boxes, box_indices, **settings, **args
    )


@pytest.mark.parametrize("name", ["roi_pool", "roi_align", "multilevel_roi_align"])
def test_regions(name, long):
    """Boxes in the last rows, where float32 names only whole cells."""
    start, count = long.strips()[-1]
    local = np.float32([[0, 0, 5, 4], [2, 1, 9, 5], [0, 2, 3, 4]])
    images = np.array([count - 1, 0, count - 1]) * (not long.axis)
    boxes = local + np.float32([0, start, 0, start]) * bool(long.axis)
    places = boxes, images + start * (not long.axis)
    args = {
        "output_size": 1,
        **({"aligned": False, "sampling_ratio": 1} if "align" in name else {}),
    }
    op = OP[name.removeprefix("multilevel_")]
    function = op.function if name in OP else at_the_second_level
    with tf.GradientTape() as tape:
        tape.watch(long.x)
        y = function(long.x, *places, **args, data_format=long.data_format)
    dx = tape.gradient(y, long.x, y)

    expected = op.oracle(long.strip(long.x, start, count), local, images, **args)
    y = from_layout(y.numpy(), long.data_format)
    assert_close(y, expected.y, "float16")
    actual = long.strip(dx, start, count).astype(np.float16)
    assert_close(actual, expected.gradient(y.astype(float)), "float16")
    assert not long.strip(dx, 0, STRIP).any()
