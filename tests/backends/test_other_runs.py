"""Runs the tests of JAX and PyTorch, each in a process of its own, as part of TensorFlow's run."""

import importlib.util
import os

import pytest

from tests.conftest import ON_REQUEST, TESTS
from tests.support.process import run_python


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_run_on(backend, request, tmp_path, monkeypatch):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"needs {backend}")
    flags = [f"--{name}" for name in (*ON_REQUEST, "require-gpu")]
    given = [flag for flag in flags if request.config.getoption(flag)]
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        # They share the cores with this run's.
        given += ["-n", int(workers) // 4]
    if "--slow" not in given:
        shared = [TESTS / f"backends/test_{name}.py" for name in ("table", "layers")]
        given += [*shared, TESTS / backend]
    for name in [name for name in os.environ if name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    result = run_python(
        *("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"),
        *("--basetemp", tmp_path / "run", *given),
        env={"KERAS_BACKEND": backend},
        check=False,
        timeout=None,
    )
    if result.returncode:
        output = f"{result.stdout[-20_000:]}\n{result.stderr[-4000:]}"
        pytest.fail(f"`KERAS_BACKEND={backend} pytest` failed:\n{output}", pytrace=False)
    outcome = f"KERAS_BACKEND={backend}: {result.stdout.splitlines()[-1]}"
    request.node.user_properties.append(("other_run", outcome))
