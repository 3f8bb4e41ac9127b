"""Checks each contender's result for a case, and times those that are right."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tfops
from benchmarks import reference, timing
from benchmarks.cases import Case
from benchmarks.results import OURS
from benchmarks.runners import Operation, Runner, Work


@dataclasses.dataclass
class Checked:
    """The contenders that are right, and why the others are out."""

    tensors: list[Any]
    works: dict[str, Work] = dataclasses.field(default_factory=dict)  # By "contender/pass".
    operations: dict[str, Operation] = dataclasses.field(default_factory=dict)
    absent: dict[str, str] = dataclasses.field(default_factory=dict)


class WrongResultError(RuntimeError):
    """An op gave a wrong result, or ours gave it without the native kernels."""


def described(error: Exception) -> str:
    """Returns an error in one line."""
    text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:200]  # Keras writes in bold.
    return text if isinstance(error, WrongResultError) else f"{type(error).__name__}: {text}"


def check(runner: Runner, case: Case, contenders: Sequence[str], passes: Sequence[str]) -> Checked:
    """Compiles and checks each contender. The batch size must be even, or 1."""
    runner.begin(case)
    checked = Checked(reference.inputs(case, runner.tiled))
    for contender in contenders:
        try:
            _enter(runner, case, contender, passes, checked)
        except Exception as error:  # noqa: BLE001, PERF203 - A compiler's error has any type.
            checked.absent[contender] = described(error)
    return checked


def milliseconds(runner: Runner, works: Mapping[str, Work]) -> dict[str, float]:
    """Returns the median time of each work, on the schedule of the runner's device."""
    return timing.median_milliseconds(works, runner.wait, timing.SCHEDULES[runner.device])


def launches() -> int:
    """Returns how many native kernels have run."""
    return sum(tfops.launch_counts().values())


def _enter(
    runner: Runner, case: Case, contender: str, passes: Sequence[str], checked: Checked
) -> None:
    """Adds the contender's first way that is right, or raises the error of its last."""
    ways = runner.ways(contender, case)
    for operation in ways:
        works = {}
        try:
            for name in passes:
                if work := runner.work(contender, operation, checked.tensors, name):
                    _verify(runner, case, contender, work, kernels=2 if name == "both" else 1)
                    works[f"{contender}/{name}"] = work
        except Exception:
            if operation is ways[-1]:
                raise
        else:
            checked.works.update(works)
            checked.operations[contender] = operation
            return


def _verify(runner: Runner, case: Case, contender: str, work: Work, kernels: int) -> None:
    before = launches()
    if not reference.agrees(case, work(), runner.to_array):
        raise WrongResultError("wrong result")
    may_be_plain_hlo = case.op == "pad" and runner.uses_xla(contender) and runner.device == "gpu"
    if contender in OURS and launches() < before + kernels and not may_be_plain_hlo:
        raise WrongResultError("did not run the native kernels")
