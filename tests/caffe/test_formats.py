"""Every age and spelling of Caffe's files gives the same model."""

import codecs

import numpy as np
import pytest

from keras_layers import caffe
from tests.caffe.files import blob, caffemodel, input_layer, layer, write, write_hdf5
from tests.caffe.nets import BODY, IMAGES, INPUT, NET, SOFTMAX, WEIGHTS, blobs
from tests.caffe.running import assert_close, randn, run

INPUT_DIM = 'input: "data" input_dim: 5 input_dim: 2 input_dim: 6 input_dim: 8\n'
V1 = """
layers { name: "conv/1" type: CONVOLUTION bottom: "data" top: "c" blobs_lr: 1 blobs_lr: 2
         convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
layers { name: "relu" type: RELU bottom: "c" top: "c" }
layers { name: "pool" type: 17 bottom: "c" top: "p"
         pooling_param { pool: AVE kernel_size: 3 stride: 2 } }
layers { name: "norm" type: LRN bottom: "p" top: "n" lrn_param { local_size: 3 alpha: 0.5 } }
layers { name: "fc" type: INNER_PRODUCT bottom: "n" top: "f" inner_product_param { num_output: 3 } }
layers { name: "prob" type: SOFTMAX bottom: "f" top: "prob" }
"""
V0 = """
layers { layer { name: "pad" type: "padding" pad: 1 } bottom: "data" top: "padded" }
layers { layer { name: "conv/1" type: "conv" num_output: 4 kernelsize: 3 blobs_lr: 1. }
         bottom: "padded" top: "c" }
layers { layer { name: "relu" type: "relu" } bottom: "c" top: "c" }
layers { layer { name: "pool" type: "pool" pool: AVE kernelsize: 3 stride: 2 }
         bottom: "c" top: "p" }
layers { layer { name: "norm" type: "lrn" local_size: 3 alpha: 0.5 } bottom: "p" top: "n" }
layers { layer { name: "fc" type: "innerproduct" num_output: 3 } bottom: "n" top: "f" }
layers { layer { name: "prob" type: "softmax" } bottom: "f" top: "prob" }
"""
PROTOTXTS = {
    "input_shape": NET,
    "input_dim": INPUT_DIM + BODY + SOFTMAX,
    "input_layer": input_layer(5, 2, 6, 8) + BODY + SOFTMAX,
    "v1": INPUT_DIM + V1,
    "v0": INPUT_DIM + V0,
    "crlf": NET.replace("\n", " # note\r\n"),
    "cr": NET.replace("\n", " # note\r"),
    "byte_order_mark": codecs.BOM_UTF8 + NET.encode(),
    "utf_16": NET.encode("utf-16"),
    "utf_16_big_endian": "\ufeff# 上不\n".encode("utf-16-be") + NET.encode("utf-16-be"),
    "utf_16_unmarked": NET.encode("utf-16-le"),
    "two_byte_order_marks": f"\ufeff{NET}".encode("utf-16"),
    "utf_32": NET.encode("utf-32"),
    "latin_1_comment": "# Café {\n".encode("latin-1") + NET.encode(),
    "gbk_comment": "# 卷积层 '\n".encode("gbk") + NET.encode(),
    "last_line_a_comment": NET + "# the end",
    "single_quotes": NET.replace('"', "'"),
    "colon_before_brace": NET.replace(" {", ": {"),
    "angle_brackets": NET.replace("{", "<").replace("}", ">"),
    "enum_as_number": NET.replace("AVE", "1"),
    "separators": NET.replace(" type", ", type").replace("}\n", "};\n"),
    "one_line": NET.replace("\n", "\t"),
    "number_spellings": NET.replace("0.5", "5e-1f").replace("num_output: 4", "num_output: 0x4"),
    "escapes": NET.replace('name: "conv/1"', r'name: "conv" "\057\x31"'),
}


@pytest.mark.parametrize("name", PROTOTXTS)
def test_prototxt(name, load):
    assert_close(run(load(PROTOTXTS[name], WEIGHTS), IMAGES), blobs()["prob"])


@pytest.mark.parametrize(
    "options",
    [
        {"legacy": True},
        {"version": 1, "legacy": True},
        {"version": 0, "legacy": True, "values": "unpacked"},
        {"values": "double"},
    ],
    ids=str,
)
def test_binary_weights(options, tmp_path):
    weights = write(tmp_path / "weights", caffemodel(WEIGHTS, **options))
    model = caffe.load(write(tmp_path / "net", NET), weights)
    assert_close(run(model, IMAGES), blobs()["prob"])


def test_hdf5_weights_whatever_their_suffix(tmp_path):
    weights = write_hdf5(tmp_path / "net.caffemodel", WEIGHTS | {"relu": []})
    model = caffe.load(str(write(tmp_path / "net", NET)), str(weights))
    assert_close(run(model, IMAGES), blobs()["prob"])


def test_weights_of_other_layers_are_ignored(load):
    model = load(NET, {"auxiliary": [randn(7)], **WEIGHTS})
    assert_close(run(model, IMAGES), blobs()["prob"])


@pytest.mark.parametrize("name", ["é".encode("latin-1"), "卷积".encode("gbk"), "层".encode()])
def test_names_match_byte_for_byte(name, tmp_path):
    stand_in = "Q" * len(name)
    files = ((INPUT + layer("Bias", stand_in, "data")).encode(), caffemodel({stand_in: [[1, 1]]}))
    net, weights = (content.replace(stand_in.encode(), name) for content in files)
    model = caffe.load(write(tmp_path / "net", net), write(tmp_path / "weights", weights))
    assert_close(run(model, IMAGES), IMAGES + 1)


def test_weights_inside_the_prototxt(load):
    scale = layer("Scale", "s", "data", settings="blobs { shape { dim: 2 } data: [2, -3] }")
    assert_close(run(load(INPUT + scale), IMAGES), IMAGES * np.reshape([2, -3], (2, 1, 1)))


@pytest.mark.parametrize("legacy", [False, True])
def test_mean(legacy, tmp_path):
    mean = randn(3, 4, 5)
    path = write(tmp_path / "mean.binaryproto", blob(mean, legacy))
    np.testing.assert_array_equal(caffe.read_mean(path), mean.transpose(1, 2, 0), strict=True)
    np.testing.assert_array_equal(caffe.read_mean(path, data_format="channels_first"), mean)
