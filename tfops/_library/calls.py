"""Calls the core through its C interface, which `cc/core/c_interface.h` describes."""

import ctypes
from collections.abc import Iterable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

from tfops._library.core import Core

CPU = -1
"""Any other `device` is the ordinal of a CUDA device."""

_ERRORS = {1: ValueError, 2: MemoryError}


class TensorType(NamedTuple):
    """A dense, row-major tensor. `dtype` is as NumPy names it."""

    dtype: str
    shape: tuple[int, ...]


class Threads(ctypes.Structure):
    """A framework's threads: their count, and the address of OpenMP's `GOMP_parallel`."""

    _fields_ = (("count", c_int), ("parallel", c_void_p))


class _Attribute(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class _Tensor(ctypes.Structure):
    _fields_ = (("type", c_char_p), ("rank", c_int), ("shape", POINTER(c_int64)))


def spell(value: Any) -> str:
    """Returns an attribute's value as the core reads it."""
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


class Call:
    """A checked call of a raw op. It never changes, so it can be kept and shared by threads.

    Attributes:
        outputs: What it gives.
    """

    def __init__(
        self,
        core: Core,
        name: str,
        attributes: Iterable[tuple[str, Any]],
        inputs: Sequence[TensorType],
    ) -> None:
        self._library, self._handle = core.library, c_void_p()
        named = [_Attribute(key.encode(), spell(value).encode()) for key, value in attributes]
        tensors = [
            _Tensor(dtype.encode(), len(shape), (c_int64 * len(shape))(*shape))
            for dtype, shape in inputs
        ]
        self._check(
            self._library.tfops_infer(
                name.encode(),
                (_Attribute * len(named))(*named),
                len(named),
                (_Tensor * len(tensors))(*tensors),
                len(tensors),
                byref(self._handle),
            )
        )
        found = POINTER(_Tensor)()
        count = self._library.tfops_outputs(self._handle, byref(found))
        self.outputs = tuple(
            TensorType(output.type.decode(), tuple(output.shape[: output.rank]))
            for output in found[:count]
        )
        self._addresses = c_void_p * (len(inputs) + count + 1)

    def __del__(self) -> None:
        self._library.tfops_release(self._handle)

    def scratch_bytes(self, device: int) -> int:
        """Returns the working memory that `run` needs, or refuses what cannot fit the host's."""
        size = c_int64()
        self._check(self._library.tfops_scratch(self._handle, device, byref(size)))
        return size.value

    def run(self, device: int, addresses: Iterable[int], context: int | Threads | None) -> None:
        """Runs on the inputs, the outputs and any scratch. `context` is a stream or threads."""
        where = byref(context) if isinstance(context, Threads) else c_void_p(context)
        if code := self._library.tfops_run(
            self._handle, device, self._addresses(*addresses), where
        ):
            self._check(code)

    def _check(self, code: int) -> None:
        if code:
            self._library.tfops_error.restype = c_char_p
            raise _ERRORS.get(code, RuntimeError)(self._library.tfops_error().decode())
