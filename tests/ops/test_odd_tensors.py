"""Tensors that turn the specialised kernels away: misaligned ones, and very long ones."""

import ctypes

import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import make_case, make_cases
from tests.support.kernels import kernels_of, running_on
from tests.support.samples import lrn, window
from tests.support.table import NATIVE_OPS, OP, POOLING_OPS, each_op


def misaligned(array):
    """Returns a tensor that starts one element past an aligned address, as DLPack can deliver."""
    storage = tf.identity(np.append(array.ravel()[:1], array))
    whole = tf.experimental.dlpack.to_dlpack(storage)
    shaped = tf.experimental.dlpack.to_dlpack(tf.identity(array))
    data_pointer(shaped).value = data_pointer(whole).value + array.itemsize
    tensor = tf.experimental.dlpack.from_dlpack(shaped)
    delivered = tf.experimental.dlpack.to_dlpack(tensor)
    assert data_pointer(delivered).value % 16 == array.itemsize
    return tensor, whole


def data_pointer(capsule):
    """A DLPack tensor starts with the address of its data."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_void_p.from_address(address)


@each_op(NATIVE_OPS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_tensor_need_not_be_aligned(op, dtype, data_format, device):
    (case,) = make_cases(op, op.samples.core[:1], dtype, data_format)
    # The second of each pair owns the memory.
    pairs = {name: misaligned(array) for name, array in case.inputs.items()}
    for kernels in kernels_of(device):
        with running_on(kernels, at_least=2):
            results = case.forward_and_backward(**{name: pair[0] for name, pair in pairs.items()})
            case.check(results, f"on {kernels}")


def check_on_every_kernel(case, device):
    for kernels in kernels_of(device):
        with running_on(kernels, at_least=2):
            case.check(case.forward_and_backward(**case.tensors()), f"on {kernels}")


@pytest.mark.parametrize("pixels", [1, 3])
def test_the_classic_lrn_on_too_few_elements_to_fill_its_pipeline(pixels):
    for channels in [1, 2, 3, 7, 11, 16, 23, 32, 33, 48, 64, 65, 96, 97]:
        case = make_case(OP["lrn"], lrn((pixels, channels), 5), "float32", "channels_last")
        with tf.device("CPU"):
            check_on_every_kernel(case, "cpu")


def test_lrn_across_more_than_65536_channels(device):
    case = make_case(OP["lrn"], lrn((1, 2**16 + 3), 5), "float32", "channels_last")
    check_on_every_kernel(case, device)


@each_op(POOLING_OPS)
def test_one_window_over_a_plane_too_large_for_the_cache(op, device):
    case = make_case(op, window((1, 2, 513, 513), 513), "float32", "channels_first")
    check_on_every_kernel(case, device)
