"""Trains a small Caffe-style net with LRN, padding and pooling; saves and reloads it.

It runs on the backend that KERAS_BACKEND names. On TensorFlow it also exports the net.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from image_data import Split, load_digits, load_idx

import keras_layers
import tfops

POOLINGS = {
    "max": keras_layers.MaxPooling2D,
    "average": keras_layers.AveragePooling2D,
    "stochastic": keras_layers.StochasticPooling2D,
}
BATCH_SIZE = 64
SMALLEST_SIDE = 4  # Two poolings leave nothing of a smaller image.


def build_model(image_shape: Sequence[int], classes: int, pooling: str) -> keras.Model:
    """Returns two stages of padding, convolution, LRN and pooling, and a classifier."""
    x = images = keras.Input(image_shape, name="images")
    for filters in [16, 32]:
        x = keras_layers.ZeroPadding2D(1)(x)
        x = keras.layers.Conv2D(filters, 3, activation="relu")(x)
        x = keras_layers.LRN(size=5, alpha=0.1)(x)
        x = POOLINGS[pooling](3, strides=2, ceil_mode=True)(x)
    x = keras.layers.Flatten()(x)
    x = keras.layers.Dense(128, activation="relu")(x)
    return keras.Model(images, keras.layers.Dense(classes, name="logits")(x))


def fit(model: keras.Model, train: Split, epochs: int) -> None:
    """Trains with Adam, at a rate that falls to zero."""
    steps = epochs * math.ceil(len(train.labels) / BATCH_SIZE)
    model.compile(
        optimizer=keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-2, steps)),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    model.fit(train.images, train.labels, batch_size=BATCH_SIZE, epochs=epochs, verbose=1)


def reloaded(model: keras.Model, images: Any, folder: Path) -> Iterator[tuple[str, Path, Any]]:
    """Writes the model in each form, and yields its name, its path and its logits once loaded."""
    saved, native, portable = folder / "model.keras", folder / "native", folder / "portable"
    model.save(saved)
    yield "The Keras file", saved, keras.saving.load_model(saved)(images)
    if keras.backend.backend() != "tensorflow":
        return
    import tensorflow as tf

    model.export(native, verbose=False)
    keras_layers.export(model, portable, format="tf_saved_model", verbose=False)
    for what, path in [("The SavedModel", native), ("The SavedModel of stock ops", portable)]:
        loaded = tf.saved_model.load(path)  # It owns the weights, so it must outlive the call.
        yield what, path, loaded.serve(images)


def save_and_check(model: keras.Model, held_out: Split, folder: Path) -> None:
    """Checks that each saved form of the model predicts what the model does."""
    images = held_out.images[:256]
    expected = keras.ops.convert_to_numpy(model(images))
    # A GPU's convolutions round to TF32, and not alike on every path.
    tolerance = 1e-2 * np.abs(expected).max()
    folder.mkdir(parents=True, exist_ok=True)
    for what, path, logits in reloaded(model, images, folder):
        np.testing.assert_allclose(keras.ops.convert_to_numpy(logits), expected, atol=tolerance)
        print(f"{what} reloads and predicts the same: {path}")


def kernels_that_ran() -> str:
    """Names the native kernels that were launched, with their counts."""
    counts = tfops.launch_counts().items()
    native = ", ".join(f"{name} ({count:,} launches)" for name, count in counts if count)
    return f"native, {native}" if native else "the portable form"


def positive(text: str) -> int:
    """Parses a whole number from 1 up."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, got {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    """Returns the parser of the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder of IDX files named as MNIST's are (default: scikit-learn's digits)",
    )
    parser.add_argument("--pooling", choices=POOLINGS, default="max", help="default: max")
    parser.add_argument("--epochs", type=positive, help="default: 30, or 3 with --data")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="where to keep the saved models (default: a temporary folder, removed at the end)",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the example."""
    parser = make_parser()
    args = parser.parse_args(argv)
    if args.output and args.output.exists() and not args.output.is_dir():
        parser.error(f"--output must be a folder, got the file {args.output}")
    if not 0 <= args.seed < 2**31:
        parser.error(f"--seed must be from 0 to 2**31 - 1, got {args.seed}")
    try:
        train, held_out = load_idx(args.data) if args.data else load_digits()
    except ValueError as error:
        parser.error(str(error))
    if min(size := train.images.shape[1:3]) < SMALLEST_SIDE:
        parser.error(f"images must have sides of at least {SMALLEST_SIDE}, got {size}")

    keras.config.set_image_data_format("channels_last")
    if keras.backend.backend() != "tensorflow":
        # Keras would import an installed TensorFlow, only to seed it or to look at its types.
        sys.modules.setdefault("tensorflow", None)  # type: ignore[arg-type]
    keras.utils.set_random_seed(args.seed)
    classes = int(max(train.labels.max(), held_out.labels.max())) + 1
    model = build_model(train.images.shape[1:], classes, args.pooling)
    fit(model, train, args.epochs or (3 if args.data else 30))

    _, accuracy = model.evaluate(held_out.images, held_out.labels, batch_size=256, verbose=0)
    with tempfile.TemporaryDirectory() as scratch:
        save_and_check(model, held_out, args.output or Path(scratch))
    print(f"Backend: {keras.backend.backend()}")
    print(f"Kernels: {kernels_that_ran()}")
    print(
        f"Accuracy on {len(held_out.labels):,} held-out images, with {args.pooling} pooling: "
        f"{accuracy:.2%} (error {1 - accuracy:.2%})"
    )


if __name__ == "__main__":
    main()
