"""The native gradient ops against `tf.test.compute_gradient`."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.arrays import from_layout
from tests.support.cases import make_case, separated_values
from tests.support.kernels import least_launches, running_natively
from tests.support.table import OPS, each_op

# The step balances the curvature, which grows with it, against the rounding, which shrinks.
STEP_AND_TOLERANCE = {"float64": (2.0**-17, 1e-6), "float32": (2.0**-9, 5e-4)}


def keeps_its_picks(case, step):
    """Whether stochastic training picks the same cells when any one input moves by `step`."""
    args = dict(case.args)
    data_format = args.pop("data_format")
    x = from_layout(case.inputs["x"], data_format).astype(np.float64)

    def picks(x):
        result = case.op.reference(x, args, case.dtype, data_format)
        return result.gradient(np.sqrt(np.arange(2.0, 2 + result.y.size)))

    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    unmoved = picks(x)
    return all(np.array_equal(picks(x + move), unmoved) for move in [*moves, *-moves])


def smooth_case(op, sample, dtype, data_format, step):
    cases = (make_case(op, sample, dtype, data_format, separated_values, s) for s in range(100))
    return next(case for case in cases if not op.random or keeps_its_picks(case, step))


@each_op()
@pytest.mark.parametrize("dtype", STEP_AND_TOLERANCE)
def test_gradient(op, dtype, data_format, device):
    check_gradient(op, op.samples.small, dtype, data_format, device)


@each_op([op for op in OPS if not op.thorough], always=True)
def test_the_gradient_at_one_sample(op, device):
    check_gradient(op, op.samples.small[:1], "float64", "channels_last", device)


def check_gradient(op, samples, dtype, data_format, device):
    step, tolerance = STEP_AND_TOLERANCE[dtype]
    for sample in samples:
        case = smooth_case(op, sample, dtype, data_format, step)
        x = case.tensors()["x"]
        calls = 2 * case.inputs["x"].size + case.inputs["dy"].size
        with running_natively(device, least_launches(op, "eager", calls)):
            (exact,), (numeric,) = tf.test.compute_gradient(case.function_of_x(), [x], delta=step)
        assert exact.any()
        np.testing.assert_allclose(exact, numeric, rtol=0, atol=tolerance, err_msg=str(case))
