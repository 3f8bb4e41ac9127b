"""Checks and times one case in TensorFlow, with the copy that sets its floor."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from benchmarks import operations, reference, timing
from benchmarks.cases import Case
from benchmarks.operations import Operation
from benchmarks.results import OURS, PASSES, Result
from tfops import _library

Work = Callable[[], Any]

# A smaller copy takes a GPU less time than TensorFlow takes to launch it, and would flatter us.
_LEAST_GPU_COPY_BYTES = 2**30


class WrongResultError(RuntimeError):
    """Our op gave a wrong result, or gave it without the native kernels."""


@functools.cache
def _scalar() -> Any:
    return tf.zeros(())


def _on_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def wait() -> None:
    """Returns once the device is idle, far sooner than `sync_devices` does."""
    tf.raw_ops.Neg(x=_scalar()).numpy()


def milliseconds(works: Mapping[str, Work]) -> dict[str, float]:
    """Returns the median time of each work, on the schedule of the device in use."""
    return timing.median_milliseconds(works, wait, timing.SCHEDULES["gpu" if _on_gpu() else "cpu"])


def tensors(case: Case) -> tuple[Any, Any]:
    """Returns the whole batches `x` and `dy`. The batch size must be even, or 1."""
    x, dy = (
        tf.tile(tf.cast(pair, case.dtype), [-(-case.batch // 2)] + [1] * (case.axes + 1))
        for pair in reference.inputs(case)
    )
    return x, dy


def compiled(operation: Operation, x: Any, dy: Any, pass_name: str, *, xla: bool) -> Work:
    """Returns the call of a `tf.function` that gives `(y,)`, or `(y, dx)` for both passes."""

    def passes(x: Any, dy: Any) -> tuple[Any, ...]:
        if pass_name == "forward":
            return (operation(x),)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = operation(x)
        return y, tape.gradient(y, x, dy)

    function = tf.function(passes, jit_compile=xla, autograph=False)
    return functools.partial(function.get_concrete_function(x, dy), x, dy)


def checked_works(
    case: Case, contenders: Sequence[str], passes: Sequence[str] = PASSES
) -> tuple[dict[str, Work], dict[str, str]]:
    """Returns the works that are right, by "contender/pass", and why other contenders are out."""
    x, dy = tensors(case)
    ways = {
        "ours": [operations.ours(case)],
        "stock": operations.stock(case),
        "slices": [operations.lrn_from_slices(case)] if case.op == "lrn" else [],
    }
    works, absent = {}, {}
    for contender in contenders:
        source, _, mode = contender.partition(" ")
        for operation in ways[source]:
            attempt = {
                f"{contender}/{name}": compiled(operation, x, dy, name, xla=mode == "XLA")
                for name in passes
            }
            absent[contender] = _problem(case, contender, list(attempt.values()))
            if not absent[contender]:
                works.update(attempt)
                del absent[contender]
                break
    return works, absent


def measure(case: Case, contenders: Sequence[str], passes: Sequence[str] = PASSES) -> Result:
    """Times each contender that gives the right result."""
    works, absent = checked_works(case, contenders, passes)
    # TensorFlow's 16-bit elementwise kernels are slower than a copy, so the copy is in float32.
    least = _LEAST_GPU_COPY_BYTES if _on_gpu() else 0
    floats = tf.random.uniform([math.ceil(max(case.bytes_of(case.side), least) / 4)])
    copy = compiled(lambda x: tf.raw_ops.Neg(x=x), floats, floats, "forward", xla=False)
    times = milliseconds({"copy": copy, **works})
    per_byte = times.pop("copy") / (8 * floats.shape[0])
    floors = {name: per_byte * case.floor_bytes(backward=name == "both") for name in passes}
    return Result(case, 1e-6 / per_byte, floors, times, absent)


def _problem(case: Case, contender: str, works: Sequence[Work]) -> str:
    launches = sum(_library.launch_counts().values())
    if contender not in OURS:
        try:
            return "" if all(_is_right(case, work()) for work in works) else "wrong result"
        except tf.errors.OpError as error:
            return f"fails with {type(error).__name__}"
    if not all(_is_right(case, work()) for work in works):
        raise WrongResultError(f"{contender} gave a wrong result for {case}")
    is_plain_hlo = case.op == "pad" and contender.endswith("XLA") and _on_gpu()
    if sum(_library.launch_counts().values()) == launches and not is_plain_hlo:
        raise WrongResultError(f"{contender} did not run the native kernels for {case}")
    return ""


def _is_right(case: Case, results: Sequence[Any]) -> bool:
    return all(
        reference.agrees(case, [tf.cast(result[pair], tf.float64) for result in results])
        for pair in (slice(2), slice(-2, None))
    )
