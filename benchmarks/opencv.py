"""Times a Caffe detector on one image, on the CPU: in OpenCV 4, Keras and ONNX Runtime.

    python -m benchmarks.opencv deploy.prototxt [weights.caffemodel]

Without weights it draws random ones. Every engine's detections are checked against OpenCV's first.
"""

import argparse
import io
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import keras
import numpy as np
import onnxruntime
from google.protobuf import proto

import keras_layers
from benchmarks import timing
from keras_layers import caffe
from keras_layers.caffe._read import schema

_LAYER_TAG = b"\xa2\x06"  # Field 100 of a net, which holds a layer.
_TOLERANCE = 1e-4

Work = Callable[[], np.ndarray]


def random_weights(report: caffe.Report) -> bytes:
    """Returns a weights file under which values neither die out nor blow up."""
    random, file = np.random.default_rng(0), io.BytesIO()
    for layer in report.layers:
        message = schema.new_message("Weights")
        message.name = layer.name.encode()
        for index, sizes in enumerate(layer.weights):
            shape = [size or 1 for size in sizes]
            values = random.normal(
                0, math.sqrt(2 / math.prod(shape[1:])) if shape[1:] else 0.1, shape
            )
            is_factor = index > 0 if layer.type == "BatchNorm" else index == 0 and not shape[1:]
            blob = message.blobs.add(data=[(values + is_factor).astype("<f4").tobytes()])
            blob.shape.dim.extend(shape)
        file.write(_LAYER_TAG)
        proto.serialize_length_prefixed(message, file)
    return file.getvalue()


def engines(net: bytes, weights: bytes, threads: int) -> dict[str, Work]:
    """Returns a run of the net in each engine, on an image that is in that engine's layout."""
    ((_, channels, height, width),) = (s or () for s in caffe.inspect(net).inputs.values())
    model = caffe.load(net, weights, input_shape=(height, width, channels))
    image = np.random.default_rng(1).uniform(-1, 1, (1, *model.input_shape[1:])).astype("float32")

    cv2.setNumThreads(threads)
    opencv = cv2.dnn.readNetFromCaffe(*(np.frombuffer(file, np.uint8) for file in (net, weights)))
    planes = np.ascontiguousarray(image.transpose(0, 3, 1, 2))

    def in_opencv() -> np.ndarray:
        opencv.setInput(planes)
        return opencv.forward()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads would go on spinning through the next engine's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        keras_layers.export(model, file, format="onnx", verbose=False)
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return {
        f"OpenCV {cv2.__version__}": in_opencv,
        f"Keras on {keras.backend.backend()}": lambda: model.predict_on_batch(image),
        f"ONNX Runtime {onnxruntime.__version__}": lambda: session.run(
            None, {model.input.name: image}
        )[0],
    }


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    """Returns how far a detection can be from the nearest of the others. Near ties may swap."""
    gaps = np.abs(found.reshape(-1, 1, 7) - expected.reshape(1, -1, 7)).max(2)
    return float(max(gaps.min(0).max(), gaps.min(1).max()))


def main() -> None:
    """Prints a row for each engine."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("net", type=Path)
    parser.add_argument("weights", type=Path, nargs="?")
    args = parser.parse_args()
    net, threads = args.net.read_bytes(), len(os.sched_getaffinity(0))
    weights = args.weights.read_bytes() if args.weights else random_weights(caffe.inspect(net))
    works = engines(net, weights, threads)

    results = {name: work() for name, work in works.items()}
    expected = next(iter(results.values()))
    errors = {name: distance(found, expected) for name, found in results.items()}
    if not all(error <= _TOLERANCE for error in errors.values()):
        raise SystemExit(f"The detections differ from OpenCV's: {errors}")
    times = timing.median_milliseconds(works, lambda _: None, timing.Schedule(40, 15.0, 0.1))
    print(f"{np.count_nonzero(expected[..., 2])} detections, {threads} threads\n")
    print("| Engine | Milliseconds | Error |\n|---|---|---|")
    for name, milliseconds in times.items():
        print(f"| {name} | {milliseconds:.1f} | {errors[name]:.0e} |")


if __name__ == "__main__":
    main()
