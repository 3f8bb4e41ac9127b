"""GoogLeNet and AlexNet, on stock Keras layers or on ours, and the time of a training step."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

import keras_layers
from benchmarks import measure

_CLASSES = 1000
_INCEPTION_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)


class StockLRN(keras.layers.Layer):
    """`tf.nn.lrn` with the defaults of our layer."""

    def call(self, x: Any) -> Any:
        """Normalizes across five channels."""
        return tf.nn.lrn(x, 2, 1.0, 1e-4 / 5, 0.75)


def _conv(x: Any, filters: int, size: int, strides: int = 1, padding: str = "same") -> Any:
    return keras.layers.Conv2D(
        filters, size, strides, padding, activation="relu", kernel_initializer="he_uniform"
    )(x)


def googlenet(lrn: type, max_pooling: type) -> Any:
    """Returns GoogLeNet with "same" padding and no auxiliary heads."""
    images = keras.Input((224, 224, 3))
    x = lrn()(max_pooling(3, 2, "same")(_conv(images, 64, 7, 2)))
    x = lrn()(_conv(_conv(x, 64, 1), 192, 3))
    for stage in _INCEPTION_STAGES:
        x = max_pooling(3, 2, "same")(x)
        for ones, before_threes, threes, before_fives, fives, pooled in stage:
            branches = [
                _conv(x, ones, 1),
                _conv(_conv(x, before_threes, 1), threes, 3),
                _conv(_conv(x, before_fives, 1), fives, 5),
                _conv(max_pooling(3, 1, "same")(x), pooled, 1),
            ]
            x = keras.layers.Concatenate()(branches)
    x = keras.layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, keras.layers.Dense(_CLASSES)(x))


def alexnet(lrn: type, max_pooling: type) -> Any:
    """Returns AlexNet without groups."""
    images = keras.Input((227, 227, 3))
    x = max_pooling(3, 2)(lrn()(_conv(images, 96, 11, 4, "valid")))
    x = max_pooling(3, 2)(lrn()(_conv(x, 256, 5)))
    x = keras.layers.Flatten()(max_pooling(3, 2)(_conv(_conv(_conv(x, 384, 3), 384, 3), 256, 3)))
    for _ in range(2):
        x = keras.layers.Dense(4096, activation="relu")(x)
    return keras.Model(images, keras.layers.Dense(_CLASSES)(x))


def _step(model: Any, images: Any, labels: Any, *, xla: bool) -> Callable[[], Any]:
    @tf.function(jit_compile=xla, autograph=False)
    def step(images: Any, labels: Any) -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            logits = tf.cast(model(images, training=True), tf.float32)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return loss, tape.gradient(loss, model.trainable_variables)

    return functools.partial(step.get_concrete_function(images, labels), images, labels)


def time_step(build: Callable[..., Any], policy: str, batch: int, *, xla: bool) -> dict[str, float]:
    """Returns the milliseconds for the forward pass and the gradients, for "stock" and "ours"."""
    keras.config.set_dtype_policy(policy)
    try:
        stock = build(StockLRN, keras.layers.MaxPooling2D)
        ours = build(keras_layers.LRN, keras_layers.MaxPooling2D)
    finally:
        keras.config.set_dtype_policy("float32")
    ours.set_weights(stock.get_weights())
    images = tf.random.normal((batch, *stock.input_shape[1:]), seed=0)
    labels = tf.random.uniform((batch,), maxval=_CLASSES, dtype=tf.int32, seed=0)
    steps = {
        name: _step(model, images, labels, xla=xla)
        for name, model in (("stock", stock), ("ours", ours))
    }
    (wanted_loss, wanted), (loss, gradients) = (step() for step in steps.values())
    # Rounding moves some maxima and ReLU's kinks, so the gradients agree only roughly.
    difference = tf.linalg.global_norm([a - b for a, b in zip(gradients, wanted, strict=True)])
    error = float(difference / tf.linalg.global_norm(wanted))
    if not (math.isclose(loss, wanted_loss, rel_tol=0.02) and error < 0.05):
        raise measure.WrongResultError(
            f"{build.__name__} in {policy} has loss {loss} against stock Keras's {wanted_loss}, "
            f"and gradients that differ by {error:.0%}"
        )
    return measure.milliseconds(steps)
