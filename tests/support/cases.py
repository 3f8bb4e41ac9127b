"""Turns a sample into tensors and the oracle's answer, and runs an op on them.

Only what runs an op imports TensorFlow, so that the cases serve every backend.
"""

import dataclasses
import math
import zlib

import numpy as np
import pytest

from tests.support.arrays import assert_close, cast, rounded, to_layout
from tests.support.kernels import kernels_of, least_launches, running_on
from tests.support.table import Op

MODES = ["eager", "graph", "xla"]
each_mode = pytest.mark.parametrize("mode", MODES)


def in_mode(function, mode, **options):
    """Wraps `function` for a mode. AutoGraph would spend its time on the tests' own code."""
    import tensorflow as tf

    if mode == "eager":
        return function
    return tf.function(function, jit_compile=mode == "xla", autograph=False, **options)


def normal_values(op, shape, rng):
    return rng.normal(size=shape)


def separated_values(op, shape, rng):
    """Values far from each other and from zero, where finite differences meet no kink."""
    values = np.linspace(-1.0, 2.0, math.prod(shape))
    return rng.permutation(values + np.copysign(0.25, values)).reshape(shape)


def special_values(op, shape, rng):
    """Many ties, both zeros, a few NaNs and infinities, and a corner with nothing but the least."""
    values = rng.choice([-2.0, -1.0, -0.0, 0.0, 1.0, 2.0], size=shape)
    rare = [np.nan, np.inf, -np.inf] if op.infinite_values else [np.nan]
    values = np.where(rng.random(shape) < 0.02, rng.choice(rare, size=shape), values)
    corner = (slice(1), slice(1), *[slice(5)] * (len(shape) - 2))
    values[corner] = -np.inf if op.infinite_values else -2.0
    return values


@dataclasses.dataclass
class Case:
    """One call of an op, with arrays in the layout of the call."""

    op: Op
    args: dict
    dtype: str
    inputs: dict  # "x", "dy" and the op's other tensors.
    expected: dict  # "y", "dx" and perhaps "indices", in float64 or int64.

    def __str__(self):
        return f"{self.op.name} of {self.dtype}{list(self.inputs['x'].shape)} with {self.args}"

    def tensors(self):
        """Returns the inputs, on the current device."""
        import tensorflow as tf

        return {name: tf.identity(array) for name, array in self.inputs.items()}

    def forward(self, x, dy=None, **others):
        import tensorflow as tf

        result = self.op.function(x, **others, **self.args)
        return dict(zip(["y", "indices"], tf.nest.flatten(result), strict=False))

    def function_of_x(self):
        tensors = self.tensors()
        return lambda x: self.forward(**{**tensors, "x": x})["y"]

    def forward_and_backward(self, x, dy, **others):
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            results = self.forward(x, **others)
        return {**results, "dx": tape.gradient(results["y"], x, dy)}

    def check(self, results, note=""):
        assert results.keys() - {"dx"} == self.expected.keys() - {"dx"}
        for name, actual in results.items():
            dtype = "int64" if name == "indices" else self.dtype
            assert_close(actual, self.expected[name], dtype, f"{name} of {self} {note}")


def make_case(op, sample, dtype, data_format, values=normal_values, seed=0):
    rng = np.random.default_rng([seed, zlib.crc32(repr(sample).encode())])
    args = {**sample.args, **op.fixed_args}
    if args.get("beta") == 0:  # The rules leave open how far the gradient of NaN**0 spreads a NaN.
        values = normal_values if values is special_values else values
    x = rounded(values(op, sample.shape, rng), dtype)
    others = op.make_tensors(sample, rng)
    if values is special_values and op.name == "roi_align":
        # Rounding decides whether a sample that lies on a cell gives its neighbour any weight.
        others["boxes"] += rng.uniform(0.01, 0.02, others["boxes"].shape).astype(np.float32)
    reference = op.reference(x, {**args, **others}, dtype, data_format)
    dy = rounded(rng.normal(size=reference.y.shape), dtype)
    if values is special_values and op.infinite_values:
        dy[rng.random(dy.shape) < 0.02] = np.inf
    inputs = {"x": cast(x, dtype), "dy": cast(dy, dtype), **others}
    expected = {"y": reference.y, "dx": reference.gradient(dy)}
    if reference.indices is not None:
        expected["indices"] = reference.indices

    def laid_out(arrays):
        return {name: to_layout(array, data_format).copy() for name, array in arrays.items()}

    args["data_format"] = data_format
    return Case(op, args, dtype, laid_out(inputs), laid_out(expected))


def make_cases(op, samples, dtype, data_format, values=normal_values):
    return [make_case(op, sample, dtype, data_format, values) for sample in samples]


def batch_runner(cases, mode, method=Case.forward_and_backward):
    """Returns a function that runs all the cases as one program: a compilation is slow."""
    import tensorflow as tf

    tensors = [case.tensors() for case in cases]
    program = in_mode(
        lambda inputs: [method(case, **each) for case, each in zip(cases, inputs, strict=True)],
        mode,
    )
    return lambda: tf.nest.map_structure(lambda tensor: tensor.numpy(), program(tensors))


def check_all(cases, results, note=""):
    for case, result in zip(cases, results, strict=True):
        case.check(result, note)


def check_on_every_kernel(cases, device, mode, method=Case.forward_and_backward):
    run = batch_runner(cases, mode, method)
    passes = len(cases) * (1 if method is Case.forward else 2)
    for kernels in kernels_of(device):
        with running_on(kernels, least_launches(cases[0].op, mode, passes)):
            results = run()
        check_all(cases, results, f"on {kernels}")
