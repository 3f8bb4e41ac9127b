"""Types, layouts, and the one set of tolerances."""

import ml_dtypes
import numpy as np
import pytest

DTYPES = ["float16", "bfloat16", "float32", "float64"]
each_dtype = pytest.mark.parametrize("dtype", DTYPES)

# Relative to each value, then to the largest one, for sums that cancel. The 16-bit types are
# computed in float32 and rounded once, so they get half a unit in the last place more than it.
TOLERANCES = {
    "float16": (2.0**-11 + 1e-5, 2e-6),
    "bfloat16": (2.0**-8 + 1e-5, 2e-6),
    "float32": (1e-5, 2e-6),
    "float64": (1e-13, 1e-14),
}
SMALLEST_FLOAT16 = 2.0**-24


def has_moved_channels(rank, data_format):
    """A vector or a matrix, such as boxes, is the same in both layouts."""
    return data_format == "channels_last" and rank > 2


def to_layout(array, data_format):
    return np.moveaxis(array, 1, -1) if has_moved_channels(np.ndim(array), data_format) else array


def from_layout(array, data_format):
    return np.moveaxis(array, -1, 1) if has_moved_channels(np.ndim(array), data_format) else array


def shape_in_layout(shape, data_format):
    moved = has_moved_channels(len(shape), data_format)
    return (shape[0], *shape[2:], shape[1]) if moved else tuple(shape)


def cast(array, dtype):
    return np.asarray(array).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def rounded(array, dtype):
    """Returns, in float64, the nearest values that `dtype` holds."""
    return cast(array, dtype).astype(np.float64)


def assert_close(actual, expected, dtype, label=""):
    """Checks the type, the shape and the values. NaN and infinity must match exactly."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype.name, actual.shape) == (dtype, expected.shape), label
    if dtype not in TOLERANCES:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    actual = actual.astype(np.float64)
    rtol, share = TOLERANCES[dtype]
    atol = share * np.abs(expected).max(initial=0, where=np.isfinite(expected))
    if dtype == "float16":
        atol += SMALLEST_FLOAT16
    if not np.isclose(actual, expected, rtol, atol, equal_nan=True).all():  # The faster check.
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=label)
