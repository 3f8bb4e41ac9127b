"""Loads, trains and reloads a Caffe net where TensorFlow is not installed. Prints what it saw.

It runs in other environments, so it imports nothing of the tests.
"""

import importlib.util
import json
from pathlib import Path

import keras
import numpy as np

import keras_layers
import tfops

NET = """
input: "data" input_shape { dim: 2 dim: 3 dim: 8 dim: 8 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "lrn" type: "LRN" bottom: "conv" top: "lrn" }
layer { name: "pool" type: "Pooling" bottom: "lrn" top: "pool" pooling_param { kernel_size: 2 } }
"""


def train():
    Path("net.prototxt").write_text(NET)
    model = keras_layers.caffe.load("net.prototxt")
    x = np.ones((2, 8, 8, 3), "float32")
    y = np.full(model(x).shape, 3, "float32")
    model.compile("sgd", "mse")
    losses = model.fit(x, y, epochs=5, verbose=0).history["loss"]
    model.save("model.keras")
    return {
        "first loss": losses[0],
        "loss after reloading": keras.saving.load_model("model.keras").evaluate(x, y, verbose=0),
        "launches": sum(tfops.launch_counts().values()),
    }


if __name__ == "__main__":
    assert not importlib.util.find_spec("tensorflow")
    print(json.dumps({**train(), **tfops.info()}))
