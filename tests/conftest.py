"""Options, markers and the TensorFlow set-up that every test shares."""

import functools
import os

import pytest

# Set in the environment, before TensorFlow loads, so that subprocesses inherit them.
os.environ.setdefault("TFOPS_KERNELS", "native")  # A fallback must not pass unseen.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Workers share one GPU.
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # TF32 keeps only 10 bits of a float32.

pytest.register_assert_rewrite("tests.support")

ON_REQUEST = {
    "large": "tensors of more than 2**31 elements; needs about 18 GB of memory",
    "slow": "too slow for every run",
}


@functools.cache
def has_gpu():
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def pytest_addoption(parser):
    group = parser.getgroup("keras-tfops")
    group.addoption(
        "--require-gpu", action="store_true", help="fail, rather than skip, if there is no GPU"
    )
    for marker, meaning in ON_REQUEST.items():
        group.addoption(f"--{marker}", action="store_true", help=f"run these too: {meaning}")


def pytest_configure(config):
    if config.getoption("--large"):  # oneDNN's allocator never gives memory back.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

    import tensorflow as tf

    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")
    for marker, meaning in ON_REQUEST.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}; runs with --{marker}")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError("--require-gpu was given, but TensorFlow sees no GPU")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
        for marker in ON_REQUEST:
            if item.get_closest_marker(marker) and not config.getoption(f"--{marker}"):
                item.add_marker(pytest.mark.skip(reason=f"runs with --{marker}"))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test inside `tf.device` on each device, and gives "cpu" or "gpu"."""
    import tensorflow as tf

    with tf.device(f"/{request.param.upper()}:0"):
        yield request.param


@pytest.fixture(params=["channels_last", "channels_first"])
def data_format(request):
    return request.param
