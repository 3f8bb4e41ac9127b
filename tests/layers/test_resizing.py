"""The `UpSampling` and `Resize` layers, on Keras's backend."""

import keras
import numpy as np
import pytest
from keras.src import testing  # noqa: TID251 - It has no public name.

import keras_layers
from tests.layers.models import sample_shape
from tests.support import resize_oracle
from tests.support.arrays import from_layout, to_layout
from tests.support.backend import BACKEND, to_array, to_tensor, with_gradient
from tests.support.kernels import counting_launches, running_natively

RUNS_ON = ("tensorflow", "jax", "torch")

FACTORS = (2, 1, 3)


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def both_passes(layer, x):
    x = to_tensor(x)
    dy = to_tensor(random(*layer.compute_output_shape(tuple(x.shape))))
    (y,), dx = with_gradient(lambda x: [layer(x)], x, dy)
    return to_array(y), to_array(dx)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("UpSampling1D", {"size": 3}, (2, 12, 3)),
        ("UpSampling2D", {"size": (2, 3), "interpolation": "bilinear"}, (2, 8, 9, 5)),
        ("UpSampling3D", {"size": 2, "data_format": "channels_first"}, (2, 4, 6, 10, 4)),
        ("Resize2D", {"size": (7, 2), "antialias": True}, (2, 7, 2, 5)),
    ],
)
def test_the_checks_that_keras_makes_of_its_own_layers(name, arguments, shape):
    """Building, symbolic and eager calls, configs, a training step and mixed precision."""
    testing.TestCase().run_layer_test(
        getattr(keras_layers, name),
        init_kwargs=arguments,
        input_shape=(2, 4, 3, 5, 2)[: len(shape)],
        expected_output_shape=shape,
        expected_output_dtype="float32",
        expected_num_trainable_weights=0,
        expected_num_non_trainable_weights=0,
        expected_num_seed_generators=0,
        expected_num_losses=0,
        supports_masking=False,
    )


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos3"])
def test_results_and_gradients_are_those_of_keras(interpolation, data_format, device):
    # By 2 and 4, every position is one that TensorFlow's table of cubic weights holds exactly.
    arguments, x = ((2, 4), data_format, interpolation), random(2, 4, 5, 3)
    convention = "torch" if (BACKEND, interpolation) == ("torch", "bicubic") else "keras"
    with running_natively(device, at_least=2):
        actual = both_passes(keras_layers.UpSampling2D(*arguments, convention=convention), x)
    for a, b in zip(actual, both_passes(keras.layers.UpSampling2D(*arguments), x), strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["variable", "float64", "int64", "bool", "symbolic"])
def test_it_takes_what_the_layer_of_keras_takes(kind, rank):
    x = 9 * random(2, *(3, 1, 2)[:rank], 2)
    if kind == "symbolic":
        x = keras.KerasTensor((None, None, *x.shape[2:-1], None))
    else:
        x = keras.Variable(x) if kind == "variable" else x.astype(kind)
    size = FACTORS[:rank] if rank > 1 else 2
    ours, theirs = (
        getattr(module, f"UpSampling{rank}D")(size)(x) for module in (keras_layers, keras.layers)
    )
    assert tuple(ours.shape) == tuple(theirs.shape)
    if kind != "symbolic":
        np.testing.assert_array_equal(to_array(ours), to_array(theirs), strict=True)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos3", "lanczos5"])
def test_integers_are_interpolated_as_floats(interpolation):
    x = np.arange(12).reshape(1, 2, 3, 2)
    y = to_array(keras_layers.UpSampling2D(2, "channels_first", interpolation)(x))
    expected = resize_oracle.resize(x, None, interpolation, scale_factor=2).y
    np.testing.assert_allclose(y, expected.astype("float32"), 1e-5, 1e-5, strict=True)


def test_the_size_of_another_tensor_may_change_from_call_to_call(data_format, device):
    inputs = [keras.Input(sample_shape((None, None), data_format, count)) for count in (2, 1)]
    layer = keras_layers.Resize2D(None, "linear", data_format, align_corners=True)
    model = keras.Model(inputs, layer(inputs))
    for cells, size in [((4, 5), (9, 7)), ((6, 3), (2, 8)), ((1, 2), (5, 5))]:
        x, like = random(2, 2, *cells), random(2, 1, *size)
        with running_natively(device):
            y = model.predict_on_batch([to_layout(each, data_format) for each in (x, like)])
        expected = resize_oracle.resize(x, size, align_corners=True).y
        np.testing.assert_allclose(from_layout(y, data_format), expected, 1e-5, 1e-5)


def small_unet(upsampling):
    def block(x, filters):
        return keras.layers.Conv2D(filters, 3, padding="same", activation="relu")(x)

    keras.utils.set_random_seed(0)
    images = keras.Input((16, 16, 1))
    skip = block(images, 8)
    x = upsampling(2, interpolation="bilinear")(block(keras.layers.MaxPooling2D()(skip), 16))
    x = block(keras.layers.Concatenate()([x, skip]), 8)
    return keras.Model(images, keras.layers.Conv2D(1, 1, dtype="float32")(x))


@pytest.mark.gpu
@pytest.mark.parametrize("accelerated", [False, True])
def test_a_bilinear_unet_trains_in_mixed_precision_on_a_gpu(accelerated):
    """There Keras turns XLA on, under which TensorFlow's own upsampling has no such gradient."""
    if accelerated and BACKEND == "torch":
        pytest.skip("eager PyTorch keeps its own op for tensors so small")
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = small_unet((keras.layers if accelerated else keras_layers).UpSampling2D)
    finally:
        keras.config.set_dtype_policy(previous)
    keras_layers.accelerate(model, enable=accelerated, verbose=False)
    model.compile(keras.optimizers.Adam(1e-2), "mse")
    x = random(64, 16, 16, 1)
    with counting_launches() as launches:
        losses = model.fit(x, np.abs(x), batch_size=8, epochs=16, verbose=0).history["loss"]
    assert model.jit_compile == (BACKEND != "torch")
    assert launches["cuda"] >= 2
    assert losses[-1] < losses[0] / 4
