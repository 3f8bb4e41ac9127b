"""Times PyTorch and ONNX Runtime, each in a process of its own.

Their thread pools and compilers do not share a process with TensorFlow's without harm, and a CUDA
fault in one would spoil the process for the others.
"""

import dataclasses
import functools
import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import reference, timing
from benchmarks.cases import LRN_ALPHA, Case
from benchmarks.results import PASSES

Works = dict[str, Callable[[], Any]]
Answer = tuple[dict[str, float], dict[str, str]]

_PACKAGES = {
    "PyTorch": ("torch",),
    "torch.compile": ("torch",),
    "ONNX Runtime": ("onnx", "onnxruntime"),
}


def time_installed(cases: Sequence[Case], device: str) -> list[Answer]:
    """Returns, for each case, the installed peers' times and why any is missing."""
    answers: list[Answer] = [({}, {}) for _ in cases]
    for peer, packages in _PACKAGES.items():
        if not all(importlib.util.find_spec(package) for package in packages):
            continue
        print(f"Timing {peer}", file=sys.stderr, flush=True)
        for (times, absent), (new_times, new_absent) in zip(
            answers, _ask(peer, cases, device), strict=True
        ):
            times.update(new_times)
            absent.update(new_absent)
    return answers


def _ask(peer: str, cases: Sequence[Case], device: str) -> list[Answer]:
    """If the peer's process ends, a new one goes on. A case is lost only if it ends that too."""
    answers: list[Answer] = []
    while remaining := cases[len(answers) :]:
        process = subprocess.run(
            [sys.executable, "-m", "benchmarks.peers", peer, device],
            input="\n".join(json.dumps(dataclasses.asdict(case)) for case in remaining),
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parent.parent,
            check=False,
        )
        given = [json.loads(line) for line in process.stdout.splitlines() if line[:2] == "[{"]
        answers += given or [({}, {peer: f"its process ended with status {process.returncode}"})]
    return answers


def _torch_operation(case: Case) -> Callable[[Any], Any]:
    from torch.nn import functional

    window = case.size, case.stride, case.padding
    operations: dict[str, Callable[[Any], Any]] = {
        "lrn": lambda x: functional.local_response_norm(x, case.size, LRN_ALPHA, case.beta),
        "max": lambda x: functional.max_pool2d(x, *window, ceil_mode=case.ceil_mode),
        "avg": lambda x: functional.avg_pool2d(x, *window, case.ceil_mode, False),
        "pad": lambda x: functional.pad(x, (case.padding,) * 4),
    }
    return operations[case.op]


def _torch_works(peer: str, case: Case, device: str) -> Works:
    import torch

    def batch_of(pair: reference.Array) -> Any:
        tensor = torch.from_numpy(pair).to("cuda" if device == "gpu" else "cpu")
        tensor = tensor.to(getattr(torch, case.dtype)).repeat(case.batch // 2, 1, 1, 1)
        return tensor if case.channels_first else tensor.permute(0, 3, 1, 2)

    x, dy = map(batch_of, reference.inputs(case))
    watched = x.detach().requires_grad_()
    operation = _torch_operation(case)
    if peer == "torch.compile":
        torch.compiler.reset()
        operation = torch.compile(operation, dynamic=False)

    def passes(pass_name: str) -> list[Any]:
        y = operation(x if pass_name == "forward" else watched)
        results = (
            [y] if pass_name == "forward" else [y.detach(), *torch.autograd.grad(y, watched, dy)]
        )
        return results if case.channels_first else [r.permute(0, 2, 3, 1) for r in results]

    return {f"{peer}/{name}": functools.partial(passes, name) for name in PASSES}


def _onnx_works(peer: str, case: Case, device: str) -> Works:
    """ONNX Runtime has no gradients and no other layout; its GPU build is a different package."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    if device != "cpu" or case.dtype != "float32" or not case.channels_first:
        return {}
    window = {
        "kernel_shape": [case.size] * 2,
        "strides": [case.stride] * 2,
        "pads": [case.padding] * 4,
        "ceil_mode": case.ceil_mode,
    }
    nodes = {
        "lrn": helper.make_node("LRN", "x", "y", size=case.size, alpha=LRN_ALPHA, beta=case.beta),
        "max": helper.make_node("MaxPool", "x", "y", **window),
        "avg": helper.make_node("AveragePool", "x", "y", **window),
        "pad": helper.make_node("Pad", ["x", "pads"], "y"),
    }
    pads = numpy_helper.from_array(np.array([0, 0, case.padding, case.padding] * 2), "pads")
    graph = helper.make_graph(
        [nodes[case.op]],
        case.op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, case.shape(case.side))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [pads] if case.op == "pad" else [],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    x = np.tile(reference.inputs(case)[0].astype(np.float32), (case.batch // 2, 1, 1, 1))
    return {f"{peer}/forward": lambda: session.run(None, {"x": x})}


def _problem(case: Case, work: Callable[[], Any]) -> str:
    try:
        pairs = [result[-2:] for result in work()]
        arrays = [pair.double().cpu().numpy() if hasattr(pair, "cpu") else pair for pair in pairs]
    except Exception as error:  # noqa: BLE001 - A compiler can fail with an error of any type.
        return f"fails with {type(error).__name__}"
    return "" if reference.agrees(case, arrays) else "wrong result"


def _wait(device: str) -> None:
    if device == "gpu" and (torch := sys.modules.get("torch")):
        torch.cuda.synchronize()


def _serve(peer: str, device: str) -> None:
    for line in sys.stdin:
        case = Case(**json.loads(line))
        works = (_onnx_works if peer == "ONNX Runtime" else _torch_works)(peer, case, device)
        absent = {key: problem for key in works if (problem := _problem(case, works[key]))}
        works = {key: work for key, work in works.items() if key not in absent}
        wait = functools.partial(_wait, device)
        times = timing.median_milliseconds(works, wait, timing.SCHEDULES[device])
        print(json.dumps([times, absent]), flush=True)
        if absent:
            return  # The fault may outlast its case.


if __name__ == "__main__":
    _serve(*sys.argv[1:])
