"""The core, called with nothing but NumPy's memory."""

import numpy as np
import pytest

from tfops import _library
from tfops._library.calls import CPU, Call

WINDOW = {"pool_size": (2,), "strides": (2,), "paddings": (0, 0)}
X = ("float32", (1, 4, 1))


def infer(name, attributes, *inputs):
    return Call(_library.loaded_core(), name, attributes.items(), inputs)


def run(name, attributes, *inputs):
    call = infer(name, attributes, *[(array.dtype.name, array.shape) for array in inputs])
    outputs = [np.empty(output.shape, output.dtype) for output in call.outputs]
    scratch = np.empty(call.scratch_bytes(CPU), "uint8")
    call.run(CPU, [array.ctypes.data for array in (*inputs, *outputs, scratch)], None)
    return outputs


def test_a_call_with_two_outputs():
    x = np.array([1, 5, 3, 2], "float64").reshape(1, 4, 1)
    y, offsets = run("TfopsMaxPoolWithOffsets", WINDOW | {"Toffset": "int64"}, x)
    assert (y.ravel().tolist(), y.dtype) == ([5, 3], "float64")
    assert (offsets.ravel().tolist(), offsets.dtype) == ([1, 0], "int64")


def test_scratch_follows_the_kernel():
    lrn = {"before": 1, "after": 1, "scale": 1.0, "beta": 0.75, "k": 1.0}
    x = ("float32", (1, 4, 4, 8))
    assert infer("TfopsLrnGrad", lrn, x, x).scratch_bytes(CPU) == 0
    within = infer("TfopsLrnGrad", lrn | {"region": "within_channel"}, x, x)
    assert within.scratch_bytes(CPU) == 2 * 128 * 4


@pytest.mark.skipif(not _library.loaded_core().cuda_architectures(), reason="built without CUDA")
def test_the_tiled_stochastic_gradient_asks_for_no_scratch():
    def scratch(length):
        window = {"pool_size": (length,) * 2, "strides": (length,) * 2, "paddings": (0,) * 4}
        dy = ("float32", (1, 8 // length, 8 // length, 4))
        call = infer("TfopsStochasticPoolInferenceGrad", window, dy, ("float32", (1, 8, 8, 4)))
        return call.scratch_bytes(0)

    assert (scratch(2), scratch(4)) == (0, 2 * 16 * 4)


@pytest.mark.parametrize(
    ("name", "attributes", "inputs", "message"),
    [
        ("TfopsNothing", WINDOW, [X], "no such op. Received: TfopsNothing"),
        ("TfopsMaxPool", {}, [X], "`pool_size` is missing"),
        ("TfopsMaxPool", WINDOW | {"stride": 2}, [X], "no such attribute. Received: stride='2'"),
        ("TfopsMaxPool", WINDOW | {"strides": "2x"}, [X], "`strides` must be integers.*'2x'"),
        ("TfopsMaxPool", WINDOW | {"ceil_mode": 1}, [X], "`ceil_mode` must be 'true' or 'false'"),
        ("TfopsMaxPool", WINDOW | {"ties": "last"}, [X], "'first' or 'all'. Received: ties='last'"),
        ("TfopsMaxPool", WINDOW, [X, X], "takes 1 inputs. Received: 2"),
        ("TfopsMaxPool", WINDOW, [("int32", X[1])], "`T` must be.*Received: T='int32'"),
        ("TfopsMaxPool", WINDOW, [("float32", (1, -1, 1))], r"negative. Received: \[1, -1, 1\]"),
        (
            "TfopsStochasticPool",
            WINDOW,
            [X, ("float64", (1, 2, 1))],
            "`draws` must be float32. Received: float64",
        ),
    ],
)
def test_a_bad_call_is_refused(name, attributes, inputs, message):
    with pytest.raises(ValueError, match=message):
        infer(name, attributes, *inputs)


def test_a_result_past_the_memory_is_refused():
    call = infer("TfopsZeroPad", {"paddings": (2**17 - 1,) * 4}, ("float64", (1, 1, 1, 1)))
    with pytest.raises(MemoryError, match="needs"):
        call.scratch_bytes(CPU)
