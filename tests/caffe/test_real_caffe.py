"""Random nets against BVLC Caffe 1.0, whose Python the variable CAFFE_PYTHON names."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from keras_layers import caffe
from tests.caffe.files import write
from tests.caffe.random_nets import TYPES, random_net
from tests.caffe.running import assert_matches_recording, run

pytestmark = [
    pytest.mark.skipif(not os.environ.get("CAFFE_PYTHON"), reason="CAFFE_PYTHON is not set"),
    pytest.mark.filterwarnings("ignore::keras_layers.caffe.CaffeWarning"),
]

NETS_OF_A_TYPE = 40
# Caffe runs these, but with windows that hold no input, or by an accident of its arithmetic.
REFUSED_ON_PURPOSE = ("empty window", "a kernel that spans", "comes before axis")


def run_in_caffe(texts, tmp_path):
    folders = [tmp_path / str(index) for index in range(len(texts))]
    for text, folder in zip(texts, folders, strict=True):
        folder.mkdir()
        write(folder / "net.prototxt", text)
    runner = Path(__file__).with_name("run_caffe.py")
    subprocess.run([os.environ["CAFFE_PYTHON"], runner, *folders], check=True)
    return folders


@pytest.mark.parametrize("kind", TYPES)
def test_random_settings(kind, tmp_path):
    folders = run_in_caffe([random_net(kind, seed) for seed in range(NETS_OF_A_TYPE)], tmp_path)
    compared = 0
    for folder in folders:
        net, recording = folder / "net.prototxt", folder / "blobs.npz"
        if problems := caffe.inspect(net).problems:
            on_purpose = any(words in problems[0].message for words in REFUSED_ON_PURPOSE)
            assert on_purpose or not recording.exists(), net.read_text()
        elif recording.exists():
            for weights, layout in [("caffemodel", "channels_last"), ("h5", "channels_first")]:
                model = caffe.load(net, folder / f"weights.{weights}", data_format=layout)
                assert_matches_recording(model, recording, layout)
            compared += 1
    assert compared >= NETS_OF_A_TYPE // 4


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind not in ("DummyData", "Parameter")])
def test_random_settings_in_place(kind, tmp_path):
    texts = [random_net(kind, seed) for seed in range(NETS_OF_A_TYPE // 2)]
    texts = [text.replace('"y0"', '"x0"' if '"x0"' in text else '"whole0"') for text in texts]
    settled = 0
    for folder in run_in_caffe(texts, tmp_path):
        net, recording = folder / "net.prototxt", folder / "blobs.npz"
        if problems := caffe.inspect(net).problems:
            settled += "in place" in problems[0].message
        elif recording.exists():
            model = caffe.load(net, folder / "weights.caffemodel")
            assert_matches_recording(model, recording, "channels_last")
            settled += 1
    assert settled or kind in ("AbsVal", "Flatten", "Reshape", "Split")  # Caffe refuses these.


def test_batch_norm_in_training(tmp_path):
    texts = [random_net("BatchNorm", seed) for seed in range(NETS_OF_A_TYPE)]
    folders = [f for f in run_in_caffe(texts, tmp_path) if (f / "trained.caffemodel").exists()]
    assert len(folders) >= NETS_OF_A_TYPE // 4
    for folder in folders:
        model, trained = (
            caffe.load(folder / "net.prototxt", folder / f"{name}.caffemodel")
            for name in ("weights", "trained")
        )
        for step in range(2):
            run(model, np.load(folder / "blobs.npz")["input/x0"] + step, training=True)
        for actual, expected in zip(model.get_weights(), trained.get_weights(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
