"""The wheel in dist/, with every supported TensorFlow. `make test-matrix` runs this."""

import importlib.metadata
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.build_wheel import BINDINGS, TENSORFLOW_VERSIONS
from tests.install.environment import (
    Environment,
    assert_trained_natively,
    assert_trained_portably,
    built_distribution,
    finish,
)
from tests.install.sandbox import DAMAGES, NO_COMPILER, launcher_that_obeys_permissions, wait_until
from tfops._library import elf

pytestmark = pytest.mark.slow


@pytest.fixture
def wheel():
    return built_distribution("*.whl")


def test_the_wheel_serves_every_python_and_holds_only_the_product(wheel):
    assert "-py3-none-manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    folders = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    assert folders == {"tfops", "keras_layers", "caffe_to_keras"}
    assert sum("libtfops_binding" in name for name in names) == len(BINDINGS)
    assert not [name for name in names if name.endswith((".pyc", ".lock", ".o"))]


def test_the_wheel_keeps_to_its_tag_and_borrows_only_from_tensorflow(wheel):
    command = [sys.executable, "-m", "auditwheel", "show", "--json", wheel]
    audit = json.loads(subprocess.check_output(command))
    assert audit["sym_tag"] in wheel.name
    assert set(audit["external_libs"]) == {"libtensorflow_cc.so.2", "libtensorflow_framework.so.2"}


def test_the_wheels_libraries_keep_their_checksums(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        libraries = [name for name in archive.namelist() if name.endswith(".so")]
        assert libraries
        for library in (Path(archive.extract(name, tmp_path)) for name in libraries):
            assert elf.is_whole(library)
            library.write_bytes(DAMAGES["a block of zeros"](library.read_bytes()))
            assert not elf.is_whole(library)


@pytest.mark.parametrize("distribution", ["tensorflow", "tensorflow-cpu"])
def test_the_wheel_needs_no_compiler_as_tensorflow_changes_under_it(tmp_path, wheel, distribution):
    environment = Environment(tmp_path)
    environment.uv_install(*(["--no-deps"] if distribution == "tensorflow-cpu" else []), wheel)
    tried = set()
    for version in TENSORFLOW_VERSIONS:
        for patch in (f"{version}.0", f"{version}.*"):  # The first, and the latest.
            environment.uv_install("--upgrade-package", distribution, f"{distribution}=={patch}")
            (installed,) = environment.folder.glob("lib/*/site-packages/tensorflow*.dist-info")
            if installed in tried:
                continue
            tried.add(installed)
            seen = environment.train(**NO_COMPILER)
            assert seen["tensorflow"].startswith(f"{version}.")
            assert_trained_natively(seen)
            assert Path(seen["binding"]).is_relative_to(environment.folder)


def test_a_binding_that_the_wheel_lacks_is_built_once_there_is_a_compiler(tmp_path, wheel):
    oldest = TENSORFLOW_VERSIONS[0]
    environment = Environment(tmp_path, str(wheel), f"tensorflow=={oldest}.*")
    (binding,) = environment.folder.rglob(f"libtfops_binding-tf{oldest}-*")
    binding.unlink()
    assert_trained_portably(environment.train(**NO_COMPILER), because="is not a compiler")

    seen = environment.train()
    assert_trained_natively(seen)
    assert seen["compiled"]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest NumPy is older than Python")
def test_the_wheel_trains_with_the_oldest_dependencies_that_it_allows(tmp_path, wheel):
    oldest = [
        requirement.replace(">=", "==")
        for requirement in importlib.metadata.requires("keras-tfops")
        if "extra ==" not in requirement
    ]
    assert all("==" in requirement for requirement in oldest)
    assert_trained_natively(Environment(tmp_path, str(wheel), *oldest).train(**NO_COMPILER))


def test_imports_at_once_from_a_read_only_package_recover_from_a_killed_build(tmp_path, wheel):
    environment = Environment(tmp_path, str(wheel))
    (package,) = environment.folder.glob("lib/*/site-packages/tfops")
    for binding in package.glob("_native/libtfops_binding*"):
        binding.unlink()
    for folder in package.glob("**/"):  # The files are links into uv's cache.
        folder.chmod(0o555)
    info = [*launcher_that_obeys_permissions(), environment.python, "-m", "tfops", "info", "--json"]

    with environment.start(*info) as doomed:
        wait_until(lambda: list(environment.cache.glob("*/*")))  # The compiler's first file.
        doomed.kill()
    assert not list(environment.cache.glob("*.so"))

    results = [finish(process) for process in [environment.start(*info) for _ in range(3)]]
    (binding,) = (path for path in environment.cache.iterdir() if path.suffix != ".lock")
    for seen in (json.loads(result.stdout) for result in results):
        assert (seen["kernels"], seen["binding"]) == ("native", str(binding))
    assert sum("keras-tfops: compiling" in result.stderr for result in results) == 1
