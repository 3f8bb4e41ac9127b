"""What the distribution declares."""

import ast
import re
import sys

import pytest

import keras_layers
import tfops
from tests.install.environment import requirements_without_tensorflow
from tests.install.sandbox import CHECKOUT

tomllib = pytest.importorskip("tomllib")
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def imported_on_import(package):
    for path in (CHECKOUT / package).rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_package_that_a_module_needs_is_declared():
    own = {"tfops", "keras_layers", "caffe_to_keras"}
    imported = {name for package in own for name in imported_on_import(package)}
    needed = {"protobuf" if name == "google" else name for name in imported}
    extras = PROJECT["optional-dependencies"]
    declared = names([*PROJECT["dependencies"], *extras["jax"], *extras["torch"], *extras["onnx"]])
    assert needed - own - sys.stdlib_module_names <= declared


def test_the_install_without_tensorflow_lists_every_other_dependency():
    assert {"tensorflow", *requirements_without_tensorflow()} == names(PROJECT["dependencies"])


def test_both_packages_have_the_version_that_info_reports():
    assert keras_layers.__version__ == tfops.__version__ == tfops.info()["version"]
    assert re.match(r"\d+\.\d+\.\d+", tfops.__version__)
