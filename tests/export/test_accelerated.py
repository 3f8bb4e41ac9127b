"""What an accelerated model leaves in exported files, and in its own `tf.function`s."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_layers import accelerate
from keras_layers._export import saved_model
from tests.support.kernels import counting_launches, running_natively

X = np.random.default_rng(0).normal(size=(2, 8, 8, 3)).astype("float32")


def functional():
    return keras.Sequential([keras.Input((8, 8, 3)), keras.layers.MaxPooling2D(3, 2)])


class Traced(keras.Model):
    def __init__(self):
        super().__init__()
        self.pool = keras.layers.MaxPooling2D(3, 2)

    @tf.function
    def call(self, x):
        return self.pool(x)


@pytest.mark.parametrize("make", [functional, Traced])
def test_a_saved_model_has_stock_ops_and_the_model_stays_fast(make, tmp_path):
    model = make()
    with tf.device("/CPU:0"):
        expected = model(X).numpy()
        accelerate(model, verbose=False)
        with running_natively("cpu"):
            model(X).numpy()
        model.export(tmp_path, verbose=False)
        assert list(saved_model.custom_ops(tmp_path)) == []
        np.testing.assert_array_equal(tf.saved_model.load(tmp_path).serve(X), expected)
        with running_natively("cpu"):
            model(X).numpy()
        accelerate(model, enable=False, verbose=False)
        with counting_launches() as launches:
            model(X).numpy()
    assert not launches
    assert "export" not in vars(model)


def test_the_native_ops_are_exported_on_request(tmp_path):
    accelerate(functional(), verbose=False, in_exports=True).export(tmp_path, verbose=False)
    assert set(saved_model.custom_ops(tmp_path)) == {"TfopsMaxPool"}


def test_time_steps_of_unknown_number():
    each = keras.layers.TimeDistributed(keras.layers.MaxPooling1D(3, 2))
    model = keras.Sequential([keras.Input((None, 8, 3)), each])

    def traced():
        return tf.function(model, input_signature=[tf.TensorSpec((None, None, 8, 3))])(X[:, :2])

    with tf.device("/CPU:0"):
        expected = traced()
        accelerate(model, verbose=False)
        with running_natively("cpu"):
            np.testing.assert_array_equal(traced(), expected)
