"""An RNN or LSTM carries its state from call to call, as in Caffe."""

import keras
import numpy as np
import pytest

import keras_layers
from tests.caffe import oracle
from tests.caffe.files import input_layer, layer
from tests.caffe.running import assert_close, randn, run

RUNS_ON = ("tensorflow", "jax", "torch")

STEPS, STREAMS = 2, 3
BLOBS = {
    "RNN": [randn(5, 4), randn(5), randn(5, 5), randn(5, 5, seed=1), randn(5)],
    "LSTM": [randn(20, 4), randn(20), randn(20, 5)],
}
X = randn(3 * STEPS, STREAMS, 4)
FLAGS = np.ones((3 * STEPS, STREAMS), "float32")
FLAGS[2, 0] = FLAGS[3, 1] = 0
PIECES = list(zip(np.split(X, 3), np.split(FLAGS, 3), strict=True))


def recurrent(kind, name="r", x="x", extra=""):
    settings = f"recurrent_param {{ num_output: 5 }} {extra}"
    return layer(kind, name, f"{x} flags", settings=settings)


def inputs(streams=STREAMS):
    return input_layer(STEPS, streams, 4, name="x") + input_layer(STEPS, streams, name="flags")


def whole(kind, x=X, flags=FLAGS):
    if kind == "RNN":
        return oracle.rnn(x, flags, *BLOBS[kind])
    kernel, bias, recurrent_kernel = BLOBS[kind]
    zeros = np.zeros((1, STREAMS, 5))
    return oracle.lstm(
        x, flags, zeros[0], zeros, zeros, kernel, bias, np.zeros((20, 5)), recurrent_kernel
    )[0]


pytestmark = pytest.mark.filterwarnings("ignore:.*only at the batch size")


@pytest.mark.parametrize("kind", BLOBS)
def test_calls_add_up_to_one_long_sequence(kind, load, tmp_path):
    model = load(inputs() + recurrent(kind), {"r": BLOBS[kind]})
    assert_close(np.concatenate([run(model, *piece) for piece in PIECES]), whole(kind))
    model.save(tmp_path / "model.keras")  # As in Caffe, the file holds no state.
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(model.predict([X, FLAGS], batch_size=STEPS, verbose=0), whole(kind))
    model.get_layer("r_state").reset_state()
    assert_close(model.predict_on_batch(list(PIECES[0])), whole(kind)[:STEPS])


def test_fit_carries_the_state_and_leaves_frozen_weights(load, tmp_path):
    net = inputs() + recurrent("LSTM", extra="param { lr_mult: 0 }")
    load(net, {"r": BLOBS["LSTM"]}).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert [weight.trainable for weight in model.weights] == [False, True, True]
    model.compile(keras.optimizers.SGD(0.0), "mse")
    history = model.fit([X, FLAGS], whole("LSTM"), STEPS, shuffle=False, verbose=0).history
    assert history["loss"][0] < 1e-10


def test_layers_that_share_their_weights_have_a_state_each(load):
    shared = " ".join(f'param {{ name: "w{index}" }}' for index in range(3))
    net = inputs() + layer("TanH", "t", "x")
    net += recurrent("LSTM", "a", "x", shared) + recurrent("LSTM", "b", "t", shared)
    model = load(net, {"a": BLOBS["LSTM"], "b": BLOBS["LSTM"]})
    last = [run(model, *piece) for piece in PIECES][-1]
    assert_close(last, {"a": whole("LSTM")[-STEPS:], "b": whole("LSTM", np.tanh(X))[-STEPS:]})


def test_a_new_sequence_clears_a_nan(load):
    model, flags = load(inputs() + recurrent("RNN"), {"r": BLOBS["RNN"]}), FLAGS[:STEPS].copy()
    run(model, X[:STEPS] * np.nan, flags)
    flags[0] = 0
    assert_close(run(model, X[:STEPS], flags), whole("RNN")[:STEPS])


def test_weights_fit_a_model_without_a_state_or_with_other_streams(load, tmp_path):
    stateless = load(inputs() + recurrent("RNN"), {"r": BLOBS["RNN"]}, stateful=False)
    for piece in PIECES[:2]:
        assert_close(run(stateless, *piece), whole("RNN", *piece))
    stateless.save_weights(tmp_path / "a.weights.h5")
    narrow, wide = (load(inputs(streams) + recurrent("RNN")) for streams in (1, STREAMS))
    narrow.load_weights(tmp_path / "a.weights.h5")
    narrow.save_weights(tmp_path / "b.weights.h5")
    wide.load_weights(tmp_path / "b.weights.h5")
    assert_close(run(wide, *PIECES[0]), whole("RNN")[:STEPS])


def test_a_state_needs_a_number_of_streams(load, refusal):
    net, free = inputs() + recurrent("RNN"), {"x": (None, 4), "flags": (None,)}
    assert "`stateful=False`" in str(refusal(net, input_shape=free))
    assert load(net, input_shape=free, stateful=False).output_shape == (STEPS, None, 5)


def test_an_export_does_not_drop_the_state(load, tmp_path):
    kind = "onnx" if keras.config.backend() == "torch" else "tf_saved_model"
    if kind == "tf_saved_model":
        pytest.importorskip("tensorflow")
    signature = [[keras.InputSpec("float32", piece.shape) for piece in PIECES[0]]]
    with pytest.raises(ValueError, match="`stateful=False`"):
        keras_layers.export(
            load(inputs() + recurrent("RNN")), tmp_path / "a", kind, False, signature
        )
