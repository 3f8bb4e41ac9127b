"""Windows that share work with their neighbours, on tensors of many tiles."""

import numpy as np
import pytest

from tests.support.cases import (
    batch_runner,
    check_on_every_kernel,
    make_case,
    make_cases,
    normal_values,
)
from tests.support.kernels import kernels_of, running_on
from tests.support.samples import adaptive, sample, window
from tests.support.table import OP, each_op

POOLINGS = ["max_pool", "avg_pool", "lp_pool", "adaptive_avg_pool", "adaptive_max_pool"]
WINDOWS = [
    window((1, 3, 5000), 45, 1, 22),
    window((2, 17, 300), 31, 3, (30, 4), ceil_mode=True),
    window((1, 1, 70, 90), 9, 1, 4),
    window((1, 18, 19, 19), 13, 1, 6),
    window((1, 2, 40, 45), (17, 16), (2, 1), ((0, 16), (3, 0))),
    window((1, 70, 30, 6), (12, 1), 1),
    window((1, 2, 12, 13, 14), (7, 6, 8), (1, 2, 1), "same"),
    window((1, 3, 9, 20, 22), 3, 1, 1),
    window((20, 1, 7, 7), 4, 1, (1, 2)),
    # On a GPU, 16-bit planes go side by side in eights, and the last group here is short.
    window((5, 6, 9, 11), 2, 1),
    window((15, 2, 4, 6, 7), 3, (1, 2, 2), 1),
    window((2, 16, 5, 6, 7), 3, 1, 1),
    window((2, 3, 12, 15), (12, 15)),
    window((2, 3, 67), 67),
]
ADAPTIVE = [
    adaptive((1, 3, 100, 110), (23, 47)),
    adaptive((1, 20, 28, 28), 19),
    adaptive((1, 2, 15, 16, 17), (7, 20, 5)),
]
# What only larger tensors reach on a CPU.
LARGE = [
    pytest.param("max_pool", window((1, 70, 4, 14, 14), 3, 1, 1), id="halved tiles"),
    pytest.param("max_pool", window((1, 530, 14, 14), (7, 2), 1, (3, 0)), id="cut channels"),
    pytest.param("avg_pool", window((1, 530, 14, 14), 7, 1, 3), id="cut channels of sums"),
    pytest.param("max_pool", window((1, 13, 300), 21, 1, 10), id="merged narrow rows"),
    pytest.param("max_pool", window((9, 5, 7, 7), 5, 1, 2), id="merged in lanes"),
    pytest.param("adaptive_avg_pool", adaptive((2, 259, 47, 21), (3, 1)), id="whole pixels"),
    pytest.param("avg_pool", window((1, 259, 1200), 400, 390, 7), id="whole padded pixels"),
    pytest.param("adaptive_avg_pool", adaptive((1, 2, 371, 373), 1), id="sums in parts"),
    pytest.param("adaptive_max_pool", adaptive((1, 2, 371, 373), 1), id="maxima in parts"),
    pytest.param("adaptive_avg_pool", adaptive((3, 13, 7, 7), 1), id="short planes"),
    pytest.param("pad", sample((17, 2, 5, 6), padding=(3, 2), mode="reflect"), id="mapped planes"),
]


def rare_special_values(op, shape, rng):
    """Ties and both zeros everywhere, and too few NaNs and infinities to reach most windows."""
    values = rng.choice([-2.0, -1.0, -0.0, 0.0, 1.0], size=shape, p=[0.4, 0.4, 0.09, 0.09, 0.02])
    rare = [np.nan, np.nan, np.inf, -np.inf] if op.infinite_values else [np.nan]
    values[(0, 0, *(slice(size // 3) for size in shape[2:]))] = rare[-1]
    values.flat[rng.choice(values.size, len(rare))] = rare
    return values


@each_op([OP[name] for name in POOLINGS], always=True)
@pytest.mark.parametrize(
    ("dtype", "values"), [("float32", rare_special_values), ("bfloat16", normal_values)]
)
def test_against_the_oracle(op, dtype, values, data_format, device):
    samples = ADAPTIVE if op.name.startswith("adaptive") else WINDOWS
    cases = make_cases(op, samples, dtype, data_format, values)
    check_on_every_kernel(cases, device, "eager")


@pytest.mark.parametrize(("name", "sample"), LARGE)
def test_large_tensors_against_the_oracle(name, sample, data_format, device):
    case = make_case(OP[name], sample, "float32", data_format)
    check_on_every_kernel([case], device, "eager")


@pytest.mark.parametrize("sample", WINDOWS[:4], ids=lambda sample: str(sample.shape))
def test_a_huge_value_stays_in_its_own_windows(sample, data_format, device):
    """A running sum would lose the small cells that came in beside it."""
    case = make_case(OP["avg_pool"], sample, "float32", data_format)
    for name in ("x", "dy"):
        case.inputs[name].flat[case.inputs[name].size // 50] = 1e30
    for kernels in kernels_of(device):
        with running_on(kernels, 2):
            (results,) = batch_runner([case], "eager")()
        for name in ("y", "dx"):
            spared = results[name] < 1e20
            assert 0.5 < spared.mean() < 1
            np.testing.assert_allclose(
                results[name][spared], case.expected[name][spared], atol=1e-5
            )
