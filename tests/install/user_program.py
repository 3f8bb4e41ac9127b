"""What a user does after installing: trains and reloads a model. Prints what it saw, as JSON.

It runs in other environments, so it imports nothing of the tests.
"""

import json
import warnings

import numpy as np


def largest_difference_from_the_portable_form(tf, tfops, model, images):
    def gradient_of(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(model(x) ** 2)
        return tape.gradient(loss, x)

    x = tf.constant(images)
    with tfops.portable():
        expected = gradient_of(x).numpy()
    results = [gradient_of(x), tf.function(gradient_of, jit_compile=True)(x)]
    return float(max(np.abs(result - expected).max() for result in results) / expected.max())


def train():
    import keras
    import tensorflow as tf

    import keras_layers
    import tfops

    tf.config.experimental.enable_tensor_float_32_execution(False)
    keras.utils.set_random_seed(0)
    labels = np.arange(64) % 2
    images = np.random.default_rng(0).normal(size=(64, 9, 9, 3)).astype("float32")
    images += labels[:, None, None, None]
    model = keras.Sequential(
        [
            keras.Input((9, 9, 3)),
            keras_layers.ZeroPadding2D(1),
            keras.layers.Conv2D(8, 3, activation="softplus"),
            keras_layers.LRN(3, alpha=0.5),
            keras_layers.MaxPooling2D(3, 2, ceil_mode=True),
            keras_layers.AveragePooling2D(2, 1),
            keras_layers.StochasticPooling2D(2, 1, seed=0),
            keras.layers.Flatten(),
            keras.layers.Dense(1),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(images, labels, batch_size=8, epochs=5, verbose=0)
    model.save("model.keras")
    predictions = np.asarray(keras.saving.load_model("model.keras")(images))[:, 0] > 0
    return {
        **tfops.info(),
        "package": tfops.__file__,
        "accuracy": float(np.mean(predictions == labels)),
        "difference": largest_difference_from_the_portable_form(tf, tfops, model, images),
        "launches": sum(tfops.launch_counts().values()),
    }


if __name__ == "__main__":
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen = train()
    seen["warnings"] = [str(w.message) for w in caught if w.category.__name__ == "FallbackWarning"]
    print(json.dumps(seen))
