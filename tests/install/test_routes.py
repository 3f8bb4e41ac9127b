"""Every way to install from source, each in a new environment. `make test-matrix` runs this."""

import importlib.metadata
import json
import subprocess
from pathlib import Path

import pytest

from scripts.build_wheel import CHECKOUT
from tests.install.environment import (
    Environment,
    assert_trained_natively,
    assert_trained_portably,
    built_distribution,
    requirements_without_tensorflow,
)
from tests.install.sandbox import NO_COMPILER

pytestmark = pytest.mark.slow

ROUTES = {
    "pip": lambda environment: environment.pip_install(CHECKOUT),
    "uv": lambda environment: environment.uv_install("--refresh-package", "keras-tfops", CHECKOUT),
    "git": lambda environment: environment.pip_install(f"git+{CHECKOUT.as_uri()}"),
    "sdist": lambda environment: environment.pip_install(built_distribution("*.tar.gz")),
}


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TFOPS_CUDA", "OFF")  # `make wheel` has compiled that code already.
    # uv links TensorFlow from its cache, where pip would unpack two gigabytes for each test.
    return Environment(tmp_path, "pip", "tensorflow")


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    """All routes give the same sources, so one binding serves them all."""
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("route", ROUTES)
def test_an_install_from_source_trains_on_the_native_kernels(environment, shared_cache, route):
    ROUTES[route](environment)
    seen = environment.train(TFOPS_CACHE_DIR=str(shared_cache))
    assert_trained_natively(seen)
    assert Path(seen["core"]).is_relative_to(environment.folder)
    assert Path(seen["package"]).is_relative_to(environment.folder)
    command = environment.folder / "bin/caffe-to-keras"
    assert "convert" in environment.run(command, "--help", TFOPS_CACHE_DIR=str(shared_cache)).stdout


def test_an_editable_install_trains_on_the_native_kernels(environment, shared_cache, tmp_path):
    clone = tmp_path / "clone"  # In the checkout, the libraries of `make build` would come first.
    environment.run("git", "clone", "--quiet", CHECKOUT, clone)
    environment.pip_install("--editable", clone)
    seen = environment.train(TFOPS_CACHE_DIR=str(shared_cache))
    assert_trained_natively(seen)
    assert Path(seen["core"]).is_relative_to(environment.folder)
    assert Path(seen["package"]).is_relative_to(clone)


def test_an_install_without_a_compiler_trains_on_the_portable_form(environment):
    environment.pip_install(CHECKOUT, **NO_COMPILER)
    assert_trained_portably(environment.train(**NO_COMPILER), because="was not built")


def test_an_install_can_insist_on_the_core(environment):
    with pytest.raises(subprocess.CalledProcessError):
        environment.uv_install(
            "--refresh-package", "keras-tfops", CHECKOUT, TFOPS_CORE="ON", **NO_COMPILER
        )


WITHOUT_TENSORFLOW = """
import importlib.util, json, pathlib
import keras, numpy, keras_layers, tfops
assert not importlib.util.find_spec("tensorflow")
pathlib.Path("net.prototxt").write_text('''
input: "data" input_shape { dim: 2 dim: 3 dim: 8 dim: 8 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "lrn" type: "LRN" bottom: "conv" top: "lrn" }
layer { name: "pool" type: "Pooling" bottom: "lrn" top: "pool" pooling_param { kernel_size: 2 } }
''')
model = keras_layers.caffe.load("net.prototxt")
x = numpy.ones((2, *model.input_shape[1:]), "float32")
y = numpy.full((2, *model.output_shape[1:]), 3, "float32")
model.compile("sgd", "mse")
losses = model.fit(x, y, epochs=5, verbose=0).history["loss"]
model.save("model.keras")
reloaded = keras.saving.load_model("model.keras").evaluate(x, y, verbose=0)
print(json.dumps({**tfops.info(), "losses": [*losses, reloaded]}))
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_an_install_without_tensorflow_trains_on_another_backend(tmp_path, backend):
    environment = Environment(tmp_path, "pip", *requirements_without_tensorflow())
    # The build of the backend that the other tests use: PyTorch's default is gigabytes.
    environment.pip_install(f"{backend}=={importlib.metadata.version(backend)}")
    environment.pip_install("--no-deps", built_distribution("*.whl"))
    result = environment.run(environment.python, "-c", WITHOUT_TENSORFLOW, KERAS_BACKEND=backend)
    seen = json.loads(result.stdout.splitlines()[-1])
    assert (seen["framework"], seen["tensorflow"]) == (backend, None)
    assert seen["losses"][-1] < seen["losses"][0]
    info = environment.run(environment.python, "-m", "tfops", "info", "--json")
    assert json.loads(info.stdout)["framework"] == backend
