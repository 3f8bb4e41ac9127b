"""What `make` would run on each kind of host."""

import os
import shutil
import subprocess

import pytest

from tests.install.sandbox import CHECKOUT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def planned_commands(folder, target, *, has_gpu, core_section):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, folder)
    (folder / "tfops/_native").mkdir(parents=True)
    (folder / "tfops/_native/libtfops_core.so").write_text(f"\0{core_section}\0")
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A GPU'\n" if has_gpu else "")
    (folder / "nvidia-smi").chmod(0o755)
    variables = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(["make", "-n", target], cwd=folder, env=variables, text=True)


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize(
    ("has_gpu", "core_section", "installs_cuda", "hides_gpu"),
    [
        (True, ".nv_fatbin", True, False),
        (True, ".text", False, True),
        (False, ".nv_fatbin", False, False),
        (False, ".text", False, False),
    ],
)
def test_a_gpu_is_used_only_if_the_core_has_kernels_for_it(
    tmp_path, target, has_gpu, core_section, installs_cuda, hides_gpu
):
    commands = planned_commands(tmp_path, target, has_gpu=has_gpu, core_section=core_section)
    assert ("'.[cuda]'" in commands) == installs_cuda
    assert ("CUDA_VISIBLE_DEVICES=-1" in commands) == hides_gpu
