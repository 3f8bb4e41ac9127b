"""The core library: the kernels, which know of no framework."""

import ctypes
import itertools
import sys

from tfops._library import elf, locations
from tfops._library.errors import NativeUnavailableError

_REINSTALL = "Install the package again from source, on this host."


class Core:
    """The loaded core. A binding names it by soname, so it is loaded first.

    Attributes:
        path: Its file.
        library: Its C interface.
    """

    def __init__(self) -> None:
        if not sys.platform.startswith("linux"):
            raise NativeUnavailableError(
                f"the native kernels need Linux (WSL will do), and this is {sys.platform}."
            )
        self.path = locations.native_folder() / locations.CORE_NAME
        if not elf.is_whole(self.path):
            raise NativeUnavailableError(f"the core library {self.path} is damaged. {_REINSTALL}")
        try:
            self.library = ctypes.CDLL(str(self.path))
        except OSError as error:
            raise NativeUnavailableError(
                f"the core library does not load ({error}). {_REINSTALL}"
            ) from error
        self.library.tfops_launch_count.restype = ctypes.c_int64

    def instruction_set(self) -> str:
        """Returns the instruction set of the CPU kernels in use."""
        return self._text("tfops_instruction_set")

    def instruction_sets(self) -> tuple[str, ...]:
        """Returns the instruction sets that this CPU can run."""
        return self._list("tfops_instruction_sets")

    def select_instruction_set(self, name: str, argument: str = "name") -> None:
        """Switches the CPU kernels; `argument` is what an error calls `name`."""
        choices = self.instruction_sets()
        if name not in choices or not self.library.tfops_select_instruction_set(name.encode()):
            raise ValueError(f"`{argument}` must be one of {choices} on this CPU, got {name!r}")

    def cuda_architectures(self) -> tuple[str, ...]:
        """Returns the GPU architectures built; none in a build without CUDA."""
        return self._list("tfops_cuda_architectures")

    def cuda_note(self) -> str:
        """Returns why the build left out CUDA, or some architectures; "" if it did not."""
        try:
            note = self.path.with_name("cuda-note.txt").read_text("utf-8", errors="replace")
        except OSError:
            return ""
        return " ".join(note.split())

    def cuda_problem(self) -> str:
        """Returns why the CUDA kernels cannot run on the GPUs present, or "" if they can."""
        return self._text("tfops_cuda_problem")

    def launch_count(self, kernels: str) -> int:
        """Returns the calls so far on an instruction set, or on "cuda"."""
        return self.library.tfops_launch_count(kernels.encode())

    def kernel_launches(self) -> dict[str, int]:
        """Returns the calls so far of each kernel, in the order in which they are tried."""
        name, launches = self.library.tfops_kernel_name, self.library.tfops_kernel_launches
        name.restype, launches.restype = ctypes.c_char_p, ctypes.c_int64
        names = itertools.takewhile(bool, map(name, itertools.count()))
        return {kernel.decode(): launches(index) for index, kernel in enumerate(names)}

    def _text(self, function_name: str) -> str:
        function = self.library[function_name]
        function.restype = ctypes.c_char_p
        return function().decode()

    def _list(self, function_name: str) -> tuple[str, ...]:
        return tuple(filter(None, self._text(function_name).split(",")))
