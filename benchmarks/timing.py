"""Times several pieces of work in turn, so that a drifting machine slows them alike."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping

# Work that is this slow, and this many times slower than the fastest, is timed only once.
_SLOW_SECONDS = 0.1
_HOPELESS_RATIO = 200
_FEWEST_SAMPLES = 3


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long to time for.

    Attributes:
        samples: How many to take of each work. One whose calls outlast a sample gets fewer.
        seconds: The time that all the works share.
        longest_sample: The seconds for which a sample repeats its work, at most.
        queued: Whether calls only queue their work. A sample then leaves out the cost of starting
            the device and of waiting for it, which it learns from a sample of one call.
    """

    samples: int
    seconds: float
    longest_sample: float
    queued: bool = False


# A shared CPU drifts, so it gets many samples. A GPU is steady.
SCHEDULES = {"cpu": Schedule(15, 4.0, 0.025), "gpu": Schedule(5, 0.25, 0.03, queued=True)}
# For a suite of a thousand rows.
BRIEF_SCHEDULES = {"cpu": Schedule(5, 0.5, 0.01), "gpu": Schedule(3, 0.02, 0.003, queued=True)}


def median_milliseconds(
    works: Mapping[str, Callable[[], object]], wait: Callable[[object], object], schedule: Schedule
) -> dict[str, float]:
    """Returns the median time of a call of each work, all of which must have run before.

    `wait` is given a work's result, and returns once that is computed and the device is idle.
    """

    def sample(name: str, repeats: int) -> float:
        work = works[name]
        start = time.perf_counter()
        for _ in range(repeats - 1):
            work()
        wait(work())
        return time.perf_counter() - start

    def per_call(name: str, repeats: int) -> float:
        whole = sample(name, repeats)
        # On a device that others use too, one call may wait longer than many did.
        if schedule.queued and repeats > 1 and (single := sample(name, 1)) < whole:
            return (whole - single) / (repeats - 1)
        return whole / repeats

    if not works:
        return {}
    wait(None)
    share = schedule.seconds / len(works)
    length = min(share / schedule.samples, schedule.longest_sample)
    first = {name: sample(name, 1) for name in works}
    hopeless = max(_SLOW_SECONDS, _HOPELESS_RATIO * min(first.values()))
    plans = {}
    for name in (name for name in works if first[name] < hopeless):
        # The wait, or a cold cache, makes up much of a first call.
        trial = max(round(length / first[name]), 1)
        call = sample(name, trial) / trial if first[name] < _SLOW_SECONDS else first[name]
        repeats = max(round(length / call), 2 if schedule.queued and call < _SLOW_SECONDS else 1)
        count = max(round(share / (call * repeats)), _FEWEST_SAMPLES)
        plans[name] = count, repeats
    times: dict[str, list[float]] = {name: [] for name in plans}
    for turn in range(schedule.samples):
        for name, (count, repeats) in plans.items():
            if turn < count:
                times[name].append(per_call(name, repeats))
    return {name: 1000 * statistics.median(times.get(name, [first[name]])) for name in works}
