"""Stochastic pooling's pick frequencies and its seeding."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import oracle
from tests.support.arrays import cast, each_dtype, from_layout, to_layout
from tests.support.cases import MODES, each_mode, in_mode
from tests.support.kernels import kernels_of, running_natively, running_on, running_portable

IMAGES = np.random.default_rng(0).uniform(0.5, 1.5, (4, 12, 12, 8)).astype(np.float32)


def pool(x, seed=None):
    return tfops.stochastic_pool(x, 3, 2, training=True, seed=seed)


def assert_frequency(happened, probability):
    """Allows five standard deviations, which is none for what is impossible or certain."""
    spread = np.sqrt(probability * (1 - probability) / happened.size)
    assert abs(happened.mean() - probability) <= 5 * spread


def assert_independent(first, second):
    """Nine cells of about equal weight give the same pick about one time in nine."""
    assert 0.05 < np.mean(np.asarray(first) == np.asarray(second)) < 0.2


@each_dtype
@pytest.mark.parametrize("padding", [0, ((1, 0), (0, 1))], ids=["unpadded", "padded"])
def test_a_cell_is_picked_in_proportion_to_its_weight(dtype, padding, data_format, device):
    cells = np.array([[0.0, 1.0, 4.0], [-3.0, 0.25, 2.0], [8.0, 0.5, -1.0]])
    x = to_layout(np.broadcast_to(cells, (2500, 16, 3, 3)), data_format)
    with running_natively(device):
        y = tfops.stochastic_pool(
            cast(x, dtype),
            4 if padding else 3,
            padding=padding,
            training=True,
            seed=(1, 2),
            data_format=data_format,
        ).numpy()
    weights = np.maximum(cells, 0)
    for value, weight in zip(cells.flat, weights.flat, strict=True):
        assert_frequency(y == value, weight / weights.sum())


@pytest.mark.parametrize("axis", range(4))
def test_neighbouring_windows_pick_independently(axis, data_format, device):
    x = to_layout(np.tile(np.float32([1, 3]), (16, 16, 16, 16)), data_format)
    y = tfops.stochastic_pool(x, (1, 2), training=True, seed=(3, 4), data_format=data_format)
    light = np.moveaxis(from_layout(y.numpy(), data_format) == 1, axis, 0)
    assert_frequency(light[::2] & light[1::2], 1 / 16)


def test_the_mean_of_training_is_inference(device):
    x = np.broadcast_to(IMAGES[:1, :5, :5], (20000, 5, 5, 8))
    inference = tfops.stochastic_pool(x[:1], 3, 2, training=False)
    np.testing.assert_allclose(pool(x, (5, 6)).numpy().mean(0, float), inference[0], atol=0.012)


@pytest.mark.parametrize("window", [(2, 2), (3, 2), (3, 1), (5, 3), (4, 2), (7, 1), (12, 12)])
@pytest.mark.parametrize("scale", [2.0**100, 2.0**-100])
def test_inference_takes_weights_whose_squares_are_out_of_range(window, scale, data_format, device):
    def both_passes(images):
        x = tf.constant(to_layout(images.transpose(0, 3, 1, 2), data_format))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tfops.stochastic_pool(x, *window, training=False, data_format=data_format)
        return y.numpy(), tape.gradient(y, x).numpy()

    with running_natively(device, 4):
        (y, dx), (scaled_y, scaled_dx) = both_passes(IMAGES), both_passes(IMAGES * scale)
    np.testing.assert_allclose(scaled_y / scale, y, rtol=1e-6)
    np.testing.assert_allclose(scaled_dx, dx, atol=1e-6)


@pytest.mark.parametrize("window", [(3, 1), (7, 1), (3, 2), (12, 12)])
@pytest.mark.parametrize("weight", [2.0**-126, 2.0**127, np.inf])
def test_training_picks_a_lone_weight_of_any_size(window, weight, data_format, device):
    images = np.zeros((64, 2, 12, 12), np.float32)
    images[:, :, 6, 4] = weight
    x = to_layout(images, data_format)
    with running_natively(device):
        y = tfops.stochastic_pool(x, *window, training=True, seed=(1, 2), data_format=data_format)
    expected = oracle.max_pool(images.astype(np.float64), *window).y
    np.testing.assert_array_equal(from_layout(y.numpy(), data_format), expected)


def test_a_window_without_weight_gives_zero_and_no_gradient(device):
    x = tf.constant([[[[0.0], [-1.0]], [[-np.inf], [-0.0]]]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tfops.stochastic_pool(x, 2, training=True, seed=(0, 0))
    assert y.numpy().item() == 0
    np.testing.assert_array_equal(tape.gradient(y, x, y + np.inf), np.zeros(x.shape))


@pytest.mark.parametrize("pair", [(8, 9), (-1, 2**63 - 1)])
def test_one_seed_gives_the_same_picks_on_every_path(pair, device):
    # The seed is an argument: with a constant one, the draws may be made before XLA sees them.
    images = IMAGES[:3, :, :, :7]
    with tf.device("/CPU:0"):
        expected = pool(images, pair).numpy()
    x, seed = tf.identity(images), tf.constant(pair, tf.int64)
    for mode in MODES:
        run = in_mode(pool, mode)
        for kernels in kernels_of(device):
            with running_on(kernels):
                np.testing.assert_array_equal(run(x, seed), expected, f"{mode} on {kernels}")
        with running_portable():
            portable = in_mode(pool, mode)
            np.testing.assert_array_equal(portable(x, seed), expected, f"{mode} portable")


@pytest.mark.parametrize(
    "make_seed",
    [
        list,
        np.array,
        lambda pair: tf.constant(pair, tf.int32),
        lambda pair: tf.constant(pair, tf.int64),
        lambda pair: tf.Variable(pair, dtype=tf.int64),
    ],
    ids=["list", "array", "int32", "int64", "variable"],
)
def test_a_seed_may_be_any_pair_of_integers(make_seed, device):
    np.testing.assert_array_equal(pool(IMAGES, make_seed((8, 9))), pool(IMAGES, (8, 9)))


@each_mode
@pytest.mark.parametrize("other", [(8, 10), (9, 9), (9, 8)])
def test_another_seed_gives_other_picks(other, device, mode):
    run = in_mode(pool, mode)
    assert_independent(run(IMAGES, tf.constant((8, 9))), run(IMAGES, tf.constant(other)))


@each_mode
def test_without_a_seed_every_call_picks_anew(device, mode):
    run, x = in_mode(pool, mode), tf.identity(IMAGES)
    assert_independent(run(x), run(x))


@each_mode
def test_without_a_seed_the_gradient_follows_the_picks(device, mode):
    def picks_and_gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tfops.stochastic_pool(x, 2, training=True)
        return y, tape.gradient(y, x)

    y, dx = in_mode(picks_and_gradient, mode)(tf.identity(IMAGES))
    np.testing.assert_array_equal(y, (IMAGES * dx.numpy()).reshape(4, 6, 2, 6, 2, 8).sum((2, 4)))


def test_without_a_seed_the_global_seed_decides():
    def after_seeding(seed):
        tf.random.set_seed(seed)
        return pool(IMAGES).numpy()

    try:
        np.testing.assert_array_equal(after_seeding(1), after_seeding(1))
        assert_independent(after_seeding(1), after_seeding(2))
    finally:
        tf.random.set_seed(None)
