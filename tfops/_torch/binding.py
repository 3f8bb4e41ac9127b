"""Says whether the kernels can run under this PyTorch. It needs no compiled binding."""

import importlib
from types import ModuleType

import torch
from torch.torch_version import TorchVersion

from tfops import _library

OLDEST = "2.11"
_NAME = "PyTorch"


def _load() -> tuple[ModuleType | None, str]:
    version = torch.__version__
    if TorchVersion(".".join(version.split(".")[:2])) < OLDEST:
        return None, f"the native kernels need PyTorch {OLDEST} or later, and this is {version}."
    try:
        return importlib.import_module("tfops._torch.native"), ""
    except Exception as error:  # noqa: BLE001 - A later release may change anything private.
        cause = f"{type(error).__name__}: {error}"
        return None, f"the adapter does not suit PyTorch {version} ({cause}). Upgrade keras-tfops."


_native, _problem = _load()
_by_device_type: dict[str, ModuleType | None] = {}


def native_on(device_type: str) -> ModuleType | None:
    """Returns the module `native`, or None if the portable form must run on such a device.

    Where there should have been kernels, it warns once, or raises if `TFOPS_KERNELS` is `native`.
    """
    if device_type not in _by_device_type:
        _by_device_type[device_type] = _native if _serves(device_type) else None
    return _by_device_type[device_type]


def status() -> _library.Status:
    """Returns what `tfops.info()` says of PyTorch."""
    count = torch.cuda.device_count() if _is_cuda("cuda") and torch.cuda.is_available() else 0
    problem = _library.core_problem() or _problem or (_library.gpu_problem(_NAME) if count else "")
    gpus = tuple(torch.cuda.get_device_name(index) for index in range(count))
    return _library.Status(str(torch.__version__), problem, gpus)


def _is_cuda(device_type: str) -> bool:
    return device_type == "cuda" and not torch.version.hip  # AMD's GPUs go by that name too.


def _serves(device_type: str) -> bool:
    on_gpu = _is_cuda(device_type)
    if device_type == "meta" or _library.usable_core(on_gpu_of=_NAME if on_gpu else "") is None:
        return False
    problem = _problem
    if not (problem or on_gpu or device_type == "cpu"):
        problem = f"the native kernels need the CPU or an NVIDIA GPU, not this {device_type!r}."
    _library.report(problem)
    return not problem
