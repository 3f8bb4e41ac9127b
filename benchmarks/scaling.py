"""How a call's cost changes with its size: at batch 1, and at ten times the batch or the boxes."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from benchmarks import measure, timing
from benchmarks.cases import Case
from benchmarks.floor import Floor
from benchmarks.runners import Backend

# These times are mostly the waking of threads, which varies more than the differences sought.
_LATENCY_SCHEDULE = timing.Schedule(samples=21, seconds=1.0, longest_sample=0.012)


def latency(backend: Backend, case: Case, contenders: Sequence[str]) -> dict[str, Any]:
    """Returns microseconds for one image, and for one so small that only the call itself counts."""
    works, row = {}, _labels(case)
    for label, sized in (("", case), ("tiny ", dataclasses.replace(case, channels=8, side=4))):
        checked = _checked(backend, sized, contenders)
        row.update({f"no {label}{name}": reason for name, reason in checked.absent.items()})
        for name, operation in checked.operations.items():
            works[f"{label}{name}/both"] = checked.works[f"{name}/both"]
            eager = works[f"{label}{name}/eager"] = functools.partial(operation, checked.tensors[0])
            backend.wait(eager())
    times = timing.median_milliseconds(works, backend.wait, _LATENCY_SCHEDULE)
    return {**row, **{key: 1000 * time for key, time in times.items()}}


def growth(backend: Backend, floor: Floor, case: Case, of: str) -> dict[str, Any]:
    """Returns how time and peak memory grow when the field `of` is ten times as large."""
    large = dataclasses.replace(case, **{of: 10 * getattr(case, of)})
    works = {
        name: _checked(backend, sized, ["ours"]).works["ours/both"]
        for name, sized in (("small", case), ("large", large))
    }
    times, speed = floor.timed_beside(works)
    peaks = {name: backend.peak_bytes(work) for name, work in works.items()}
    return {
        **_labels(case),
        "from": f"{case.batch * case.boxes} boxes" if of == "boxes" else f"batch {case.batch}",
        "time at 10×": times["large"] / times["small"],
        "× floor at 10×": times["large"] * speed * 1e6 / large.floor_bytes(backward=True),
        "memory at 10×": peaks["large"] / peaks["small"] if peaks["small"] else math.nan,
        "memory over y + dx": peaks["large"] / large.floor_bytes(backward=False),
    }


def _labels(case: Case) -> dict[str, Any]:
    layout = case.data_format.removeprefix("channels_")
    return {"case": case.name, "type": case.dtype, "layout": layout}


def _checked(backend: Backend, case: Case, contenders: Sequence[str]) -> measure.Checked:
    checked = measure.check(backend, case, contenders, ["both"])
    if "ours" in checked.absent:
        raise measure.WrongResultError(checked.absent["ours"])
    return checked
