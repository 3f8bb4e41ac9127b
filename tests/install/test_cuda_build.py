"""The real CMake files and nvcc, over sources that are empty: a CUDA failure costs CUDA alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.install.sandbox import CHECKOUT, DAMAGES, STUBS

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
NVCC = shutil.which("nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")
pytestmark = pytest.mark.skipif(not shutil.which("ninja", path=PATH), reason="needs Ninja")


class Project:
    """Builds into the sandbox's package. Keyword arguments are environment variables."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.source = sandbox.root / "the source"
        self.build = sandbox.root / "the build"
        shutil.copytree(CHECKOUT / "cmake", self.source / "cmake")
        shutil.copytree(CHECKOUT / "cc", self.source / "cc")
        shutil.copy(CHECKOUT / "CMakeLists.txt", self.source)
        for path in [*self.source.rglob("*.cc"), *self.source.rglob("*.cu")]:
            path.write_text("")
        shutil.copy(STUBS / "core.cc", self.source / "cc/cuda/device/absent.cc")
        shutil.copy(STUBS / "core.cc", min(self.source.rglob("*.cu")))

    def cmake(self, *arguments, **variables):
        inherited = {k: v for k, v in os.environ.items() if k not in ("TFOPS_CUDA", "CUDAARCHS")}
        variables = {**inherited, "PATH": PATH, **variables}
        return subprocess.run(
            ["cmake", *arguments], env=variables, capture_output=True, text=True, check=False
        )

    def configure(self, *options, **variables):
        return self.cmake("-S", self.source, "-B", self.build, "-G", "Ninja", *options, **variables)

    def install(self, **variables):
        """Returns what a process sees of the result."""
        staged = self.sandbox.root / "staged"
        for result in [
            self.configure(**variables),
            self.cmake("--build", self.build, **variables),
            self.cmake("--install", self.build, "--strip", "--prefix", staged),
        ]:
            assert result.returncode == 0, result.stdout + result.stderr
        without_sources = shutil.ignore_patterns("src")
        shutil.copytree(staged, self.sandbox.site, ignore=without_sources, dirs_exist_ok=True)
        return self.sandbox.probe()


@pytest.fixture
def project(sandbox):
    return Project(sandbox)


def assert_on_the_cpu_alone(project, seen, because):
    assert (seen["kernels"], seen["answer"]) == ("native", 42)
    assert b"nv_fatbin" not in Path(seen["core"]).read_bytes()
    assert because in seen["cuda_note"]
    assert seen["cuda_note"] in project.sandbox.run("-m", "tfops", "info").stdout
    (warning,) = project.sandbox.probe(STUB_GPU="1")["warnings"]
    assert because in warning


def test_the_installed_core_is_sealed(project):
    seen = project.install(TFOPS_CUDA="OFF")
    assert_on_the_cpu_alone(project, seen, because="TFOPS_CUDA was OFF")
    core = Path(seen["core"])
    core.write_bytes(DAMAGES["a block of zeros"](core.read_bytes()))
    assert "is damaged" in project.sandbox.probe()["reason"]


def test_an_nvcc_that_does_not_run(project):
    seen = project.install(CUDACXX="/no/such/nvcc")
    assert_on_the_cpu_alone(project, seen, because="/no/such/nvcc cannot be used")


@needs_nvcc
def test_a_gpu_that_nvcc_cannot_target(project, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 3.0\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    seen = project.install(PATH=f"{tmp_path}{os.pathsep}{PATH}")
    assert_on_the_cpu_alone(project, seen, because="cannot target architecture 30")


@needs_nvcc
def test_cuda_that_does_not_configure(project):
    seen = project.install(CUDAFLAGS="--no-such-flag")
    assert_on_the_cpu_alone(project, seen, because="--no-such-flag")


@needs_nvcc
def test_cuda_that_does_not_compile(project):
    for source in project.source.rglob("*.cu"):
        source.write_text('#error "one; [two"\n')
    seen = project.install(CUDAARCHS="90")
    assert_on_the_cpu_alone(project, seen, because="one; [two")


@needs_nvcc
@pytest.mark.slow
def test_the_architectures_that_nvcc_can_target_are_built(project):
    seen = project.install(CUDAARCHS="30;80;990")
    assert (seen["kernels"], seen["answer"]) == ("native", 42)
    assert b"nv_fatbin" in Path(seen["core"]).read_bytes()
    assert "cannot target architecture 30 " in seen["cuda_note"]
    listed = subprocess.check_output([NVCC, "--list-gpu-arch"], text=True).split()
    newest = max(int(name.removeprefix("compute_")) for name in listed)
    commands = (project.build / "attempt/build.ninja").read_text()
    assert "compute_80" in commands
    assert f"compute_{newest}" in commands


@needs_nvcc
def test_on_fails_where_auto_goes_on(project):
    assert project.configure(TFOPS_CUDA="ON", CUDAFLAGS="--no-such-flag").returncode != 0
