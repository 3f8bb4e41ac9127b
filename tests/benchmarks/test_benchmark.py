"""The benchmark's own arithmetic and checks. Nothing here asserts on a time."""

import dataclasses
import json

import pytest

import tfops
from benchmarks import cases, measure, operations, peers, reference, report, timing
from benchmarks.cases import Case
from benchmarks.results import Result

# One of each op and kind of window, made small.
SMALL = {
    (case.op, case.size == case.side, case.axes): dataclasses.replace(case, channels=5, batch=4)
    for case in (*cases.HEADLINE, *cases.SWEEP)
}


def test_the_floor_counts_each_tensor_once_a_pass():
    pool = Case("max", 64, 112, size=3, stride=2, ceil_mode=True, batch=512)
    assert pool.floor_bytes(backward=False) == 4 * 512 * 64 * (112**2 + 56**2)
    assert pool.floor_bytes(backward=True) == 2 * pool.floor_bytes(backward=False)
    lrn = Case("lrn", 96, 55, size=5, batch=2, dtype="bfloat16")
    assert lrn.floor_bytes(backward=True) == 5 * 2 * 2 * 96 * 55**2


@pytest.mark.parametrize("case", SMALL.values(), ids=lambda case: case.name)
def test_ours_and_stock_pass_the_check(case, data_format):
    case = dataclasses.replace(case, data_format=data_format)
    works, absent = measure.checked_works(case, ["ours", "stock"], ["both"])
    assert "ours/both" in works
    assert absent == {}


def test_a_wrong_gradient_fails_the_check():
    case = Case("avg", 3, 8, size=3, stride=2, ceil_mode=True, batch=2)
    x, dy = measure.tensors(case)
    y, dx = measure.compiled(operations.ours(case), x, dy, "both", xla=False)()
    assert reference.agrees(case, [y, dx])
    assert not reference.agrees(case, [y, 1.001 * dx])


def test_the_portable_form_is_not_timed_as_ours():
    with tfops.portable(), pytest.raises(measure.WrongResultError, match="native kernels"):
        measure.checked_works(Case("pad", 3, 8, padding=1, batch=2), ["ours"])


def test_a_result_survives_json_and_prints_as_multiples_of_the_floor(capsys):
    case = Case("pad", 3, 8, padding=1, batch=2)
    result = Result(case, 1.0, {"both": 2.0}, {"ours/both": 3.0, "stock/both": 9.0}, {})
    row = json.loads(json.dumps(dataclasses.asdict(result)))
    assert Result.from_json(row).best_peer("both") == ("stock", 4.5)
    report.show("ops", [row])
    assert "| 2.00     | 1.50 | 4.50  |" in capsys.readouterr().out


def test_hopeless_work_is_timed_once(monkeypatch):
    clock, calls = [0.0], {"fast": 0, "hopeless": 0}

    def work(name, seconds):
        calls[name] += 1
        clock[0] += seconds

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    works = {"fast": lambda: work("fast", 0.001), "hopeless": lambda: work("hopeless", 2)}
    times = timing.median_milliseconds(works, lambda: None, timing.SCHEDULES["cpu"])
    assert times == pytest.approx({"fast": 1, "hopeless": 2000})
    assert calls["hopeless"] == 2
    assert calls["fast"] > timing.SCHEDULES["cpu"].samples


def test_a_slow_wait_for_the_gpu_adds_little_to_short_work(monkeypatch):
    clock = [0.0]

    def spend(seconds):
        clock[0] += seconds

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    works = {"short": lambda: spend(0.00015)}
    times = timing.median_milliseconds(works, lambda: spend(0.001), timing.SCHEDULES["gpu"])
    assert times["short"] == pytest.approx(0.15, rel=0.02)


def test_a_case_that_ends_a_peer_costs_that_case_alone(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(peers, "_PACKAGES", {"ONNX Runtime": ("onnxruntime",)})
    good = Case("pad", 3, 8, padding=1, batch=2, data_format="channels_first")
    unknown_to_the_peer = dataclasses.replace(good, op="lrn_within")
    before, (_, absent), after = peers.time_installed([good, unknown_to_the_peer, good], "cpu")
    assert "status 1" in absent["ONNX Runtime"]
    assert list(before[0]) == list(after[0]) == ["ONNX Runtime/forward"]
