"""The benchmark's own arithmetic. Nothing here asserts on a measured time."""

import dataclasses
import json
import os
import signal

import pytest

from benchmarks import cases, peers, repeatable, report, timing
from benchmarks.cases import Case
from benchmarks.results import Result


def test_the_floor_counts_each_tensor_once_a_pass():
    pool = Case("max", 64, 112, size=3, stride=2, ceil_mode=True, batch=512)
    assert pool.floor_bytes(backward=False) == 4 * 512 * 64 * (112**2 + 56**2)
    assert pool.floor_bytes(backward=True) == 2 * pool.floor_bytes(backward=False)
    lrn = Case("lrn", 96, 55, size=5, batch=2, dtype="bfloat16")
    assert lrn.floor_bytes(backward=True) == 5 * 2 * 2 * 96 * 55**2
    regions = next(case for case in cases.FAMILY if case.boxes)
    assert regions.floor_bytes(backward=True) == 2 * 4 * 256 * (8 * 200 * 304 + 4096 * 7 * 7)


def test_a_result_survives_json_and_prints_as_multiples_of_the_floor(capsys):
    case = Case("pad", 3, 8, padding=1, batch=2)
    result = Result(case, 1.0, {"both": 2.0}, {"ours/both": 3.0, "stock/both": 9.0}, {})
    row = json.loads(json.dumps(dataclasses.asdict(result)))
    assert Result.from_json(row).best_peer("both") == ("stock", 4.5)
    report.show("ops", [row])
    assert "| 2.00     | 3.00    | 1.50 | 4.50  |" in capsys.readouterr().out


@pytest.fixture
def spend(monkeypatch):
    """Stops the clock, and gives the function that moves it. That returns the time."""
    clock = [0.0]

    def spend(seconds):
        clock[0] += seconds
        return clock[0]

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    return spend


def test_hopeless_work_is_timed_once(spend):
    calls = []
    works = {"fast": lambda: spend(0.001), "hopeless": lambda: calls.append(spend(2))}
    times = timing.median_milliseconds(works, lambda _: None, timing.SCHEDULES["cpu"])
    assert times == pytest.approx({"fast": 1, "hopeless": 2000})
    assert len(calls) == 1


def test_a_gpu_row_takes_about_a_second_and_leaves_out_the_wait(spend):
    wanted = dict(enumerate([0.15, 0.3, 0.3, 0.6, 1, 1, 2, 3, 7, 19]))
    busy_until = [0.0]

    def queue(milliseconds):
        busy_until[0] = max(busy_until[0], spend(1e-5)) + milliseconds / 1000

    def wait(_):
        spend(max(busy_until[0] - spend(0), 0) + 0.001)

    works = {name: lambda each=each: queue(each) for name, each in wanted.items()}
    assert timing.median_milliseconds(works, wait, timing.SCHEDULES["gpu"]) == pytest.approx(wanted)
    assert spend(0) < 1.2


def test_a_long_wait_for_one_call_gives_no_negative_time(spend):
    queued = []

    def wait(_):
        spend(1.0 if len(queued) == 1 and spend(0) > 0.002 else sum(queued))
        queued.clear()

    works = {"work": lambda: queued.append(0.001)}
    times = timing.median_milliseconds(works, wait, timing.SCHEDULES["gpu"])
    assert times == pytest.approx({"work": 1.0})


def test_a_peer_whose_process_ends_loses_one_case():
    pytest.importorskip("onnxruntime")
    case = Case("pad", 3, 8, padding=1, batch=2, data_format="channels_first")
    runtime = peers.Peers(["ONNX Runtime"], "cpu")
    try:
        before, _ = runtime.time(case, ["forward", "both"])
        os.kill(runtime._processes["ONNX Runtime"].submit(os.getpid).result(), signal.SIGKILL)
        _, absent = runtime.time(case, ["forward"])
        after, _ = runtime.time(case, ["forward"])
    finally:
        runtime.close()
    assert "BrokenProcessPool" in absent["ONNX Runtime"]
    assert list(before) == list(after) == ["ONNX Runtime/forward"]


@pytest.mark.parametrize(
    ("ours", "failure"),
    [
        ({}, None),
        ({"weights": "other"}, "different weights"),
        ({"loss": float("nan")}, "differs from stock"),
        ({"loss": 1.2}, "differs from stock"),
        ({"kernels": 0}, "native kernels"),
    ],
)
def test_a_repeatable_step_fails_unless_it_is_right_native_and_repeats(ours, failure):
    measured = {"ms": 2.0, "peak GB": 1.0, "kernels": 9, "XLA": True, "loss": 1.0, "weights": "a"}
    run = repeatable.Run("ResNet50", "float32", 2)
    row = run.row(measured | {"ms": 12.0}, measured | ours, measured)
    assert row["times faster"] == 6
    assert failure in row["failure"] if failure else "failure" not in row
