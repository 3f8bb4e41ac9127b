"""Small cases worked out on paper, many of which some other library gets wrong."""

import ast
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.support import oracle
from tests.support.arrays import assert_close, cast, to_layout
from tests.support.cases import Case, batch_runner, check_all, each_mode
from tests.support.kernels import kernels_of, running_on, running_portable
from tests.support.table import OP

nan, inf = np.nan, np.inf


class Known(NamedTuple):
    op: str
    args: dict
    x: np.ndarray
    y: np.ndarray
    dy: np.ndarray | None = None
    dx: np.ndarray | None = None
    dtype: str = "float32"


def channels(*values):
    return np.array(values, float).reshape(1, -1, 1, 1)


def image(*rows):
    return np.array(rows, float)[None, None]


def lrn(x, y, dtype="float32", **args):
    return Known("lrn", args, channels(*x), channels(*y), dtype=dtype)


def along_a_row(op, x, y, size, stride, padding=0, **args):
    window = {"pool_size": (1, size), "strides": (1, stride), "padding": (0, padding)}
    return Known(op, {**window, "ceil_mode": True, **args}, image(x), image(y))


RAMP = [1, 2, 3, 4]
TAIL = [1 / 2, 1 / 2, 1 / 2, 3**-0.5]

KNOWN = {
    "k is honoured": lrn(RAMP, [1 / 7, 2 / 16, 3 / 31, 4 / 27], size=3, alpha=3, beta=1, k=2),
    "SINGA does not divide alpha": lrn(
        RAMP, [1 / 7, 2 / 16, 3 / 31, 4 / 27], size=3, alpha=1, beta=1, k=2, convention="singa"
    ),
    "an even window reaches further after": lrn(
        RAMP, [1 / 6, 2 / 14, 3 / 26, 4 / 17], size=2, alpha=2, beta=1
    ),
    "PyTorch's even window reaches further before": lrn(
        RAMP, [1 / 2, 2 / 6, 3 / 14, 4 / 26], size=2, alpha=2, beta=1, convention="torch"
    ),
    "a large value leaves no trace outside its window": lrn(
        [1e4, 1, 1, 1, 1, 1],
        [1e4 * (1e8 + 2) ** -0.5, (1e8 + 3) ** -0.5, *TAIL],
        size=3,
        alpha=3,
        beta=0.5,
    ),
    "a NaN stays inside its window": lrn(
        [nan, 1, 1, 1, 1, 1], [nan, nan, *TAIL], size=3, alpha=3, beta=0.5
    ),
    "squares do not overflow float16": lrn([300] * 3, [300 * 6.4**-0.75] * 3, dtype="float16"),
    "fewer channels than the window": lrn(
        [2, -3], [2 * 14**-0.75, -3 * 14**-0.75], size=9, alpha=9
    ),
    "the divisor stays size squared at the border": Known(
        "lrn",
        {"size": 3, "alpha": 9, "beta": 1, "region": "within_channel"},
        x=np.ones((1, 1, 3, 3)),
        y=1 / image([5, 7, 5], [7, 10, 7], [5, 7, 5]),
    ),
    "ceil mode keeps the partial window": along_a_row("max_pool", RAMP, [3, 4], 3, 2),
    "ceil mode is not 'same'": along_a_row("max_pool", [*RAMP, 5], [3, 5], 3, 2),
    "padding never wins": along_a_row("max_pool", [-1, -2, -3, -4], [-1, -2, -4], 3, 2, 1),
    "a window past the input is dropped": along_a_row("max_pool", RAMP, [1, 3], 1, 2),
    "a window in the padding is dropped": along_a_row("max_pool", [*RAMP, 5], [1, 3, 5], 2, 2, 1),
    "an input smaller than the window": along_a_row("max_pool", [1, 2], [2], 3, 2),
    "NaN wins wherever it stands": along_a_row("max_pool", [1, nan, nan, 1], [nan, nan], 2, 2),
    "all minus infinity": along_a_row("max_pool", [-inf, -inf], [-inf], 2, 2),
    "padding counts, the overhang does not": along_a_row(
        "avg_pool", RAMP, [1, 3, 2], 3, 2, 1, count_include_pad=True
    ),
    "only real cells count": along_a_row("avg_pool", RAMP, [1.5, 3, 4], 3, 2, 1),
    "the first of tied maxima takes the gradient": Known(
        "max_pool",
        {"pool_size": 2},
        x=image([1, 1], [1, 1]),
        y=image([1]),
        dy=image([1]),
        dx=image([1, 0], [0, 0]),
    ),
    "every tied maximum takes the gradient": Known(
        "max_pool",
        {"pool_size": 2, "ties": "all"},
        x=image([1, 1], [0, 1]),
        y=image([1]),
        dy=image([3]),
        dx=image([3, 3], [0, 3]),
    ),
    "an infinite gradient reaches one cell": Known(
        "max_pool",
        {"pool_size": 2},
        x=image([1, 2], [3, 4]),
        y=image([4]),
        dy=image([inf]),
        dx=image([0, 0], [0, inf]),
    ),
    "the first NaN, real cell or zero takes the gradient": Known(
        "max_pool",
        {"pool_size": (1, 3), "padding": ((0, 0), (1, 0))},
        x=image([-inf, -inf, 9, nan, nan, -1, -0.0, 0.0]),
        y=image([-inf, nan, 0]),
        dy=image([1, 2, 3]),
        dx=image([1, 0, 0, 2, 0, 0, 3, 0]),
    ),
    "Minerva's padded vector": Known(
        "max_pool",
        {"pool_size": 3, "strides": 2, "padding": 1, "ceil_mode": True},
        x=np.arange(1.0, 17).reshape(1, 1, 4, 4),
        y=image([6, 8, 8], [14, 16, 16], [14, 16, 16]),
        dy=image([0.5, 0.4, 0.1], [0.9, 1.2, 0.3], [1.4, 1.5, 2.1]),
        dx=image([0, 0, 0, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 0], [0, 2.3, 0, 5.1]),
    ),
    "Minerva's unpadded vector": Known(
        "max_pool",
        {"pool_size": 2, "strides": 1, "ceil_mode": True},
        x=image([1, 2, 3], [4, 5, 6], [7, 18, 9]),
        y=image([5, 6], [18, 18]),
        dy=image([1, 1.1], [1.2, 1.3]),
        dx=image([0, 0, 0], [0, 1, 1.1], [0, 2.5, 0]),
    ),
    "inference weighs each cell by its share": Known(
        "stochastic_inference",
        {"pool_size": (1, 2), "training": False},
        x=image([1, 3, 0, 0, -5, 2]),
        y=image([2.5, 0, 2]),
        dy=image([1, 1, 1]),
        dx=image([-1 / 8, 7 / 8, 0, 0, 0, 1]),
    ),
    "inference does not overflow on squares": Known(
        "stochastic_inference",
        {"pool_size": (1, 2), "training": False},
        x=image([1e30, 3e30]),
        y=image([2.5e30]),
        dy=image([1]),
        dx=image([-1 / 8, 7 / 8]),
    ),
    "a window without weight stops an infinite gradient": Known(
        "stochastic_inference",
        {"pool_size": (1, 2), "training": False},
        x=image([0, -1, -5, 2]),
        y=image([0, 2]),
        dy=image([inf, 3]),
        dx=image([0, 0, 0, 3]),
    ),
    "an average does not overflow float16": Known(
        "avg_pool", {"pool_size": 2}, np.full((1, 1, 2, 2), 6e4), image([6e4]), dtype="float16"
    ),
    "the border is zero and passes no gradient": Known(
        "zero_pad",
        {"padding": ((1, 0), (0, 1))},
        x=image([1, 2]),
        y=image([0, 0, 0], [1, 2, 0]),
        dy=image([1, 2, 3], [4, 5, 6]),
        dx=image([4, 5]),
    ),
}


def as_case(known, data_format):
    inputs = {"x": known.x, "dy": known.dy}
    expected = {"y": known.y, "dx": known.dx}

    def laid_out(arrays):
        return {name: to_layout(a, data_format) for name, a in arrays.items() if a is not None}

    inputs = {name: cast(array, known.dtype) for name, array in laid_out(inputs).items()}
    args = {**known.args, "data_format": data_format}
    return Case(OP[known.op], args, known.dtype, inputs, laid_out(expected))


def run_as_far_as_known(case, **tensors):
    return case.forward_and_backward(**tensors) if "dy" in tensors else case.forward(**tensors)


@each_mode
def test_kernels(data_format, device, mode):
    cases = [as_case(known, data_format) for known in KNOWN.values()]
    run = batch_runner(cases, mode, run_as_far_as_known)
    for kernels in kernels_of(device):
        with running_on(kernels, at_least=len(cases)):
            check_all(cases, run(), f"on {kernels}")


@pytest.mark.parametrize("why", KNOWN)
def test_portable(why, data_format, device):
    case = as_case(KNOWN[why], data_format)
    with running_portable():
        case.check(run_as_far_as_known(case, **case.tensors()))


@pytest.mark.parametrize("why", KNOWN)
def test_oracle(why):
    known = KNOWN[why]
    result = OP[known.op].reference(known.x, known.args)
    assert_close(result.y, known.y, "float64")
    if known.dy is not None:
        assert_close(result.gradient(known.dy), known.dx, "float64")


def test_the_oracle_imports_nothing_of_ours():
    imported = set()
    for node in ast.walk(ast.parse(Path(oracle.__file__).read_text())):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module)
    assert imported == {"collections.abc", "fractions", "itertools", "math", "numpy", "typing"}
