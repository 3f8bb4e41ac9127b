"""Evaluates both sides of every row of docs/porting.md, as the page spells them."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.docs import old_frameworks
from tests.docs.pages import table_rows
from tests.support.arrays import from_layout, to_layout
from tests.support.kernels import running_natively
from tests.support.process import ROOT

ROWS = table_rows((ROOT / "docs" / "porting.md").read_text(encoding="utf-8"))

# The sizes make the two roundings, and the two divisors, differ.
LRN = {"alpha": 0.9, "beta": 0.6, "k": 1.7}
UNEVEN = {"top": 1, "left": 0, "bottom": 0, "right": 2}
ROIS = np.float32([[1, 0, 0, 15, 13], [0, 2.5, 3, 11, 9.5], [1, 6, -3, 30, 8]])
BOXES = {"rois": ROIS, "boxes": ROIS[:, 1:], "box_indices": ROIS[:, 0].astype(np.int64)}
OTHERS = {"value": -1.5, "D": 2, "O": 3, "scale": 0.5, **BOXES}
SETTINGS = [
    {**LRN, **UNEVEN, **OTHERS, "n": 5, "r": 2, "K": 3, "S": 2, "P": 1, "height": 8, "width": 9},
    {**LRN, **UNEVEN, **OTHERS, "n": 3, "r": 1, "K": 4, "S": 3, "P": 0, "height": 11, "width": 9},
]


def pytorch(text, x, values):
    torch = pytest.importorskip("torch")
    return eval(text, {"nn": torch.nn, **values})(torch.tensor(x))


def torchvision(text, x, values):
    ops, torch = pytest.importorskip("torchvision").ops, pytest.importorskip("torch")
    return eval(text, {"ops": ops, **values, "x": torch.tensor(x), "rois": torch.tensor(ROIS)})


def tensorflow(text, x, values):
    with tf.device("/CPU:0"):
        y = eval(text, {"tf": tf, **values, "x": to_layout(x, "channels_last")})
    return from_layout(y.numpy(), "channels_last")


def onnx_runtime(text, x, values):
    helper = pytest.importorskip("onnx.helper")
    runtime = pytest.importorskip("onnxruntime")
    operator, inputs = text.partition("(")[0], {"x": x}

    def make_node(_=None, *others, **attributes):
        inputs.update({f"input{i}": np.array(array) for i, array in enumerate(others)})
        return helper.make_node(operator, list(inputs), "y", **attributes)

    def described(name, array):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), None
        )

    node = eval(text, {operator: make_node, **values, "x": x})
    ends = [described(*each) for each in inputs.items()], [described("y", x)]
    model = helper.make_model_gen_version(
        helper.make_graph([node], "row", *ends), opset_imports=[helper.make_opsetid("", 21)]
    )
    session = runtime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)[0]


FRAMEWORKS = {
    "Caffe": old_frameworks.caffe,
    "Minerva": old_frameworks.minerva,
    "SINGA": old_frameworks.singa,
    "SINGA with cuDNN": functools.partial(old_frameworks.singa, cudnn=True),
    "PyTorch": pytorch,
    "torchvision": torchvision,
    "ONNX": onnx_runtime,
    "TensorFlow": tensorflow,
}


def test_every_framework_has_rows_for_lrn_and_pooling():
    kinds = {(framework, "tfops.lrn" in here) for framework, _, here in ROWS}
    expected = {(framework, lrn) for framework in FRAMEWORKS for lrn in [True, False]}
    assert kinds == expected - {("torchvision", True)}


@pytest.mark.parametrize(("framework", "there", "here"), ROWS)
def test_row(framework, there, here, device):
    there, here = there.strip("`"), here.strip("`")
    here = re.sub(r"\)$", ', data_format="channels_first")', here)
    for values in SETTINGS:
        shape = (2, 7, values["height"], values["width"])
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        if "STOCHASTIC" in there:
            x = np.maximum(x, 0)
        expected = tf.nest.flatten(FRAMEWORKS[framework](there, x, values))
        with running_natively(device):
            results = tf.nest.flatten(eval(here, {"tfops": tfops, **values, "x": x}))
            for ours, theirs in zip(results, expected, strict=True):
                np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-5, atol=1e-6)
