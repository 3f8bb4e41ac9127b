"""The report of what is installed and which kernels run."""

import contextlib
import importlib.metadata
import platform
import sys
from typing import Any

from tfops import _frameworks, _library
from tfops._version import __version__


def info(framework: str | None = None) -> dict[str, Any]:
    """Returns the versions and the kernels in use, as `python -m tfops info` prints them.

    "kernels" is "native" or "portable", and "reason" says why it is "portable". "core" and
    "binding" are the paths of the two native libraries. "cuda_note" says why the build left out
    CUDA, or some GPU architectures. What does not apply is None or empty.

    Args:
        framework: "tensorflow", "jax" or "torch". By default it is Keras's backend, or in a
            program without Keras the framework that is imported. No other is imported.

    Example:
        >>> tfops.info()["kernels"] in ("native", "portable")
        True
    """
    mode, core = _library.mode(), _library.loaded_core()
    framework = framework or _frameworks.in_use()
    status = _status(framework)
    reason = "TFOPS_KERNELS is 'portable'." if mode == "portable" else status.problem or None
    return {
        "version": __version__,
        "python": platform.python_version(),
        "platform": f"{sys.platform} {platform.machine()}",
        "tensorflow": _version("tensorflow"),
        **({framework: status.version} if framework else {}),
        "keras": _version("keras"),
        "numpy": _version("numpy"),
        "framework": framework,
        "mode": mode,
        "kernels": "portable" if reason else "native",
        "reason": reason,
        "instruction_set": None if reason else _library.instruction_set(),
        "instruction_sets": list(_library.instruction_sets()),
        "cuda_architectures": list(core.cuda_architectures()) if core else [],
        "cuda_note": (core and core.cuda_note()) or None,
        "gpus": list(status.gpus),
        "core": str(core.path) if core else None,
        "binding": str(status.binding) if status.binding else None,
    }


def _status(framework: str | None) -> _library.Status:
    if framework is None:
        return _library.Status(None, "none of TensorFlow, JAX and PyTorch is installed.")
    return _frameworks.binding_module(framework).status()


def _version(distribution: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(distribution)
    return None
