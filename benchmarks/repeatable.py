"""A step of `fit` under TensorFlow's op determinism. Each model trains in a process of its own."""

import dataclasses
import hashlib
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import keras
import numpy as np

import keras_layers
from benchmarks import applications, measure

NETS = ("ResNet50", "InceptionV3", "bilinear U-Net")
_EPOCHS, _STEPS = 3, 8


class Training:
    """A model that has taken its first steps through a plain `compile` and `fit`."""

    def __init__(self, net: str, policy: str, batch: int, accelerated: bool) -> None:
        import tensorflow as tf

        keras.utils.set_random_seed(0)
        tf.config.experimental.enable_op_determinism()
        self.model = applications.build(net, policy)
        if accelerated:
            keras_layers.accelerate(self.model, verbose=False)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self.model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), loss)
        random = np.random.default_rng(0)
        images = random.standard_normal((batch, *self.model.input_shape[1:]), np.float32)
        *sizes, classes = self.model.output_shape[1:]
        labels = random.integers(classes, size=(batch, *sizes), dtype=np.int32)
        self._data = tf.data.Dataset.from_tensors((images, labels)).repeat()
        self._fit(steps_per_epoch=2)

    def _fit(self, **options: Any) -> Any:
        return self.model.fit(self._data, shuffle=False, verbose=0, **options)

    def measured(self) -> dict[str, Any]:
        """Trains on, and returns a step's time and memory, with a digest of the final weights."""
        import tensorflow as tf

        device = "GPU:0" if tf.config.get_visible_devices("GPU") else "CPU:0"
        tf.config.experimental.reset_memory_stats(device)
        ticks, before = [], measure.launches()
        # An epoch ends by fetching the loss, and so waits for the device.
        clock = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_: ticks.append(time.perf_counter()),
            on_epoch_end=lambda *_: ticks.append(time.perf_counter()),
        )
        history = self._fit(epochs=_EPOCHS, steps_per_epoch=_STEPS, callbacks=[clock])
        weights = b"".join(each.tobytes() for each in self.model.get_weights())
        return {
            "ms": 1000 * statistics.median(np.diff(ticks)[::2]) / _STEPS,
            "peak GB": tf.config.experimental.get_memory_info(device)["peak"] / 1e9,
            "kernels": measure.launches() - before,
            "XLA": self.model.jit_compile,
            "loss": history.history["loss"][-1],
            "weights": hashlib.sha256(weights).hexdigest(),
        }


@dataclasses.dataclass(frozen=True)
class Run:
    """The stock model once, and the accelerated one twice."""

    net: str
    policy: str
    batch: int

    @property
    def name(self) -> str:
        """The net and the policy."""
        return f"{self.net} {self.policy} with determinism"

    def time(self) -> dict[str, Any]:
        """Returns a row with the time and the peak memory of both variants."""
        results = []
        for accelerated in (False, True, True):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results.append(process.submit(self._train, accelerated).result())
        return self.row(*results)

    def _train(self, accelerated: bool) -> dict[str, Any]:
        return Training(self.net, self.policy, self.batch, accelerated).measured()

    def row(
        self, stock: dict[str, Any], ours: dict[str, Any], again: dict[str, Any]
    ) -> dict[str, Any]:
        """Compares what three processes have measured."""
        row = {"model": self.name, "batch": self.batch, "XLA": ours["XLA"]}
        for key in ("ms", "peak GB"):
            row |= {f"stock {key}": stock[key], f"ours {key}": ours[key]}
        row["times faster"] = stock["ms"] / ours["ms"]
        row["same weights"] = ours["weights"] == again["weights"]
        # Without XLA, even a stock model varies on a CPU that runs several ops at once.
        if ours["XLA"] and not row["same weights"]:
            row["failure"] = "two processes ended with different weights"
        elif not abs(ours["loss"] - stock["loss"]) <= 0.1 * stock["loss"]:
            row["failure"] = (
                f"differs from stock Keras: the losses are {ours['loss']} and {stock['loss']}"
            )
        elif not ours["kernels"]:
            row["failure"] = "did not run the native kernels"
        return row
