"""Runs loaded models on arrays in Caffe's layout."""

import keras
import numpy as np


def randn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def to_layout(x, data_format="channels_last"):
    return x.transpose(0, 2, 3, 1) if x.ndim == 4 and data_format == "channels_last" else x


def from_layout(y, data_format="channels_last"):
    y = keras.ops.convert_to_numpy(y)
    return y.transpose(0, 3, 1, 2) if y.ndim == 4 and data_format == "channels_last" else y


def run(model, *inputs, data_format="channels_last", training=False):
    feed = [keras.ops.convert_to_tensor(to_layout(x, data_format)) for x in inputs]
    outputs = model(feed if len(feed) > 1 else feed[0], training=training)
    return keras.tree.map_structure(lambda y: from_layout(y, data_format), outputs)


def assert_close(actual, expected, tolerance=1e-4):
    """To a share of the largest finite value."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_close(actual[name], expected[name], tolerance)
        return
    assert actual.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def assert_matches_recording(model, path, data_format):
    """Compares with the `input/<blob>` and `output/<blob>` arrays of an .npz file."""
    with np.load(path) as file:
        arrays = dict(file)
    expected = {k.removeprefix("output/"): v for k, v in arrays.items() if k.startswith("output/")}
    inputs = [(arrays[f"input/{x.name}"], len(x.shape)) for x in model.inputs]
    inputs = [x.reshape(x.shape[:rank]) for x, rank in inputs]  # MVN in place adds axes.
    actual = run(model, *inputs, data_format=data_format)
    assert_close(actual, expected if len(expected) > 1 else next(iter(expected.values())))
