"""A model that holds every kind of layer trains with `fit`, on the native kernels."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_layers
from tests.layers.models import assert_learns, classifier, random_batch
from tests.support.kernels import running_natively

LAUNCHES = 24 * 10  # Steps, times five ops in both directions. Under XLA, padding may be HLO.


def test_the_default_fit_trains_and_keeps_xla_on_wherever_keras_chooses_it(data_format, device):
    model = classifier(data_format)
    with running_natively(device, LAUNCHES):
        assert_learns(model, data_format)
    assert model.jit_compile == bool(tf.config.list_physical_devices("GPU"))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_fit_trains_under_xla(policy, device):
    model = classifier(dtype=policy)
    with running_natively(device, LAUNCHES):
        assert_learns(model, jit_compile=True)
    assert model.jit_compile


@pytest.mark.parametrize(
    "options",
    [{"run_eagerly": True, "jit_compile": False}, {"jit_compile": False, "steps_per_execution": 2}],
    ids=["eager", "graph"],
)
def test_fit_trains_without_xla(options, device):
    with running_natively(device, LAUNCHES):
        assert_learns(classifier(), **options)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_takes_batches_of_changing_sizes(jit_compile, device):
    image = keras.Input((None, None, 3))
    x = keras.layers.Dense(3, kernel_initializer="identity")(image)
    y, indices = keras_layers.MaxPooling2D(2, ceil_mode=True, return_indices=True)(x)
    y = keras_layers.AveragePooling2D(3, 1, "same")(keras_layers.LRN(3, 1.0)(y))
    y = keras_layers.StochasticPooling2D(2, 1, "same", seed=0)(y)
    model = keras.Model(image, keras_layers.MaxUnpooling2D()([y, indices, x]))
    model.compile(keras.optimizers.SGD(0.5, momentum=0.5), "mse", jit_compile=jit_compile)

    def batches():
        for sizes in [(5, 7), (8, 3)]:
            x = np.abs(random_batch(sizes, "channels_last"))
            yield x, np.zeros_like(x)

    with tf.device("/CPU:0"):
        spec = tf.TensorSpec((None, None, None, 3))
        dataset = tf.data.Dataset.from_generator(batches, output_signature=(spec, spec)).repeat()
    with running_natively(device, at_least=20 * 10):
        history = model.fit(dataset, epochs=10, steps_per_epoch=2, shuffle=False, verbose=0).history
    assert history["loss"][-1] < history["loss"][0] * 0.7
