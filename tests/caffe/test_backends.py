"""Each backend trains a net and verifies one without TF32."""

import importlib.util

import pytest

from tests.support.process import run_python, seeing_only


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_backend(backend, where, tmp_path, monkeypatch):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"needs {backend}")
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)  # It would hide the fault.
    env = {"KERAS_BACKEND": backend, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **seeing_only(where)}
    run_python("-m", "tests.caffe.run_on_backend", tmp_path, where, env=env)
