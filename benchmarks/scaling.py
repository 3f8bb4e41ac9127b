"""How a call's cost changes with its size: at batch 1, and at ten times the batch."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from benchmarks import measure, operations, timing
from benchmarks.cases import Case

# These times are mostly the waking of threads, which varies more than the differences sought.
_LATENCY_SCHEDULE = timing.Schedule(samples=45, seconds=0.012, most_repeats=50)


def latency(case: Case) -> dict[str, Any]:
    """Returns microseconds for one image, and for one so small that only the call itself counts."""
    row: dict[str, Any] = {"case": case.name, "layout": case.data_format}
    tiny = dataclasses.replace(case, channels=8, side=4)
    for label, sized in (("", case), ("tiny ", tiny)):
        works, _ = measure.checked_works(sized, ("ours", "stock"), ("both",))
        x, _ = measure.tensors(sized)
        works["ours/eager"] = functools.partial(operations.ours(sized), x)
        # The last way to write an op works on every device.
        works["stock/eager"] = functools.partial(operations.stock(sized)[-1], x)
        times = timing.median_milliseconds(works, measure.wait, _LATENCY_SCHEDULE)
        row.update({f"{label}{key}": 1000 * time for key, time in sorted(times.items())})
    return row


def growth(case: Case, device: str) -> dict[str, Any]:
    """Returns how time and peak memory grow from the case's batch to ten times that."""
    works = {}
    for name, batch in (("small", case.batch), ("large", 10 * case.batch)):
        sized = dataclasses.replace(case, batch=batch)
        works[name] = measure.checked_works(sized, ("ours",), ("both",))[0]["ours/both"]
    times = measure.milliseconds(works)
    peaks = {name: _peak_bytes(work, device) for name, work in works.items()}
    return {
        "case": case.name,
        "layout": case.data_format,
        "batch": case.batch,
        "time at 10×": times["large"] / times["small"],
        "memory at 10×": peaks["large"] / max(peaks["small"], 1),
        "memory over y + dx": peaks["large"]
        / (10 * (case.bytes_of(case.side) + case.bytes_of(case.output_side))),
    }


def _peak_bytes(work: measure.Work, device: str) -> int:
    """Returns the most memory that a call takes, on top of what was in use before it."""
    name = f"{device.upper()}:0"
    tf.config.experimental.reset_memory_stats(name)
    before = tf.config.experimental.get_memory_info(name)["current"]
    work()
    return int(tf.config.experimental.get_memory_info(name)["peak"] - before)
