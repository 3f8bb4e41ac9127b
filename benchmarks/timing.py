"""Times several pieces of work in turn, so that a drifting machine slows them alike."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping

# Work that is this slow, and this many times slower than the fastest, is timed only once.
_SLOW_SECONDS = 0.5
_HOPELESS_RATIO = 200


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How many samples to take. Each repeats its work for `seconds`, or `most_repeats` times."""

    samples: int
    seconds: float
    most_repeats: int

    def repeats(self, seconds_of_call: float) -> int:
        """Returns the number of calls in a sample."""
        return max(min(round(self.seconds / seconds_of_call), self.most_repeats), 1)


# A shared CPU drifts, so it gets many samples. A GPU is steady, but TensorFlow takes up to a
# millisecond to start on it and to wait for it, which only a long sample hides.
SCHEDULES = {"cpu": Schedule(15, 0.012, 50), "gpu": Schedule(5, 0.06, 500)}


def median_milliseconds(
    works: Mapping[str, Callable[[], object]], wait: Callable[[], object], schedule: Schedule
) -> dict[str, float]:
    """Returns the median time of one call of each work. `wait` returns once the device is idle."""

    def sample(work: Callable[[], object], repeats: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        wait()
        return (time.perf_counter() - start) / repeats

    for work in works.values():
        work()
    first = {name: sample(work, 1) for name, work in works.items()}
    hopeless = max(_SLOW_SECONDS, _HOPELESS_RATIO * min(first.values(), default=0))
    repeats = {}
    for name in (name for name in works if first[name] < hopeless):
        # The wait makes up much of a first, short sample, so there is a second.
        fitting = schedule.repeats(first[name])
        repeats[name] = schedule.repeats(sample(works[name], fitting))
    rounds = [
        {name: sample(works[name], n) for name, n in repeats.items()}
        for _ in range(schedule.samples)
    ]
    medians = {name: statistics.median(times[name] for times in rounds) for name in repeats}
    return {name: 1000 * seconds for name, seconds in {**first, **medians}.items()}
