"""Times PyTorch and ONNX Runtime, each in a process of its own.

Their thread pools and compilers do not share a process with another framework's without harm, and
a CUDA fault in one would spoil the process for the others.
"""

import importlib
import importlib.util
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from benchmarks import measure
from benchmarks.cases import Case

Answer = tuple[dict[str, float], dict[str, str]]

# The runner's module, the packages that it needs, and its devices.
_PEERS = {
    "PyTorch": ("plain_torch", ("torch",), ("cpu", "gpu")),
    "torch.compile": ("plain_torch", ("torch",), ("cpu", "gpu")),
    "ONNX Runtime": ("onnx_runtime", ("onnx", "onnxruntime"), ("cpu",)),
}


class Peers:
    """Those of the named peers that are installed. A process that fails is replaced."""

    def __init__(self, names: Sequence[str], device: str) -> None:
        self._device = device
        self._names = [
            name
            for name, (_, packages, devices) in _PEERS.items()
            if name in names and device in devices and all(map(importlib.util.find_spec, packages))
        ]
        self._processes: dict[str, ProcessPoolExecutor] = {}

    def time(self, case: Case, passes: Sequence[str]) -> Answer:
        """Returns the peers' times, and why any is missing."""
        times, absent = {}, {}
        for name in self._names:
            if name not in self._processes:
                self._processes[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                asked = self._processes[name].submit(_answer, name, self._device, case, passes)
                new_times, new_absent = asked.result()
            except Exception as error:  # noqa: BLE001 - Such as a CUDA fault, which would last.
                self._processes.pop(name).shutdown()
                new_times, new_absent = {}, {name: measure.described(error)}
            times.update(new_times)
            absent.update(new_absent)
        return times, absent

    def close(self) -> None:
        """Ends the processes."""
        while self._processes:
            self._processes.popitem()[1].shutdown()


def _answer(name: str, device: str, case: Case, passes: Sequence[str]) -> Answer:
    runner = importlib.import_module(f"benchmarks.runners.{_PEERS[name][0]}").Peer(device)
    checked = measure.check(runner, case, [name], passes)
    runner.wait(None)  # Raises if the device has faulted.
    return measure.milliseconds(runner, checked.works), checked.absent
