"""The layers run on JAX and PyTorch, and `.keras` files pass between the backends."""

import importlib.util

import keras
import numpy as np
import pytest

from tests.layers import models
from tests.layers.on_backend import outputs_and_gradient
from tests.support.process import run_python

CASES = [(1, "channels_first"), (2, "channels_last")]
MORE_CASES = [(2, "channels_first"), (3, "channels_last")]


@pytest.mark.parametrize(
    "cases", [CASES, pytest.param(MORE_CASES, marks=pytest.mark.slow)], ids=["some", "more"]
)
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_layers_train_and_files_give_the_same_results(backend, cases, tmp_path):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"needs {backend}")
    expected = {}
    for rank, data_format in cases:
        model = models.side_by_side((None,) * rank, data_format)
        x = models.random_batch(models.SIZES[rank], data_format)
        model.save(tmp_path / f"from_tensorflow{rank}.keras")
        np.save(tmp_path / f"from_tensorflow{rank}.npy", x)
        expected[rank] = outputs_and_gradient(model, x)

    environment = {"KERAS_BACKEND": backend, **models.WITHOUT_GPU}
    run_python("-m", "tests.layers.on_backend", cwd=tmp_path, env=environment)

    for rank, outputs in expected.items():
        models.assert_same_outputs(np.load(tmp_path / f"from_tensorflow{rank}.npz"), outputs, 1e-4)
    trained = keras.saving.load_model(tmp_path / "trained.keras")
    logits = trained(models.two_classes()[0])
    np.testing.assert_allclose(logits, np.load(tmp_path / "logits.npy"), 1e-4, 1e-4)
