"""Virtual environments for real installs, which need the network and uv."""

import json
import os
import re
import subprocess
from pathlib import Path

from scripts.build_wheel import CHECKOUT, create_environment, uv

USER_PROGRAM = Path(__file__).with_name("user_program.py")


def built_distribution(pattern):
    found = list((CHECKOUT / "dist").glob(f"keras_tfops-{pattern}"))
    assert len(found) == 1, f"run `make wheel` first: dist/ has {found}"
    return found[0]


def requirements_without_tensorflow():
    """Returns what docs/install.md says to install beside a backend."""
    page = (CHECKOUT / "docs/install.md").read_text(encoding="utf-8")
    return re.search(r"(?m)^pip install --upgrade ([\w ]+) jax$", page)[1].split()


def assert_trained(seen):
    assert seen["accuracy"] >= 0.95
    assert seen["difference"] < 1e-4


def assert_trained_natively(seen):
    assert_trained(seen)
    assert (seen["kernels"], seen["warnings"]) == ("native", [])
    assert seen["launches"] > 0


def assert_trained_portably(seen, because):
    assert_trained(seen)
    assert (seen["kernels"], seen["launches"]) == ("portable", 0)
    (warning,) = seen["warnings"]
    assert because in warning


def finish(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, f"{stdout[-4000:]}\n{stderr[-4000:]}"
    return subprocess.CompletedProcess(process.args, 0, stdout, stderr)


class Environment:
    """A new environment, whose commands run in an empty folder outside the checkout."""

    def __init__(self, root, *requirements):
        self.folder = root / "environment"
        self.python = create_environment(self.folder, *requirements)
        self.cache = root / "cache"
        self._work = root / "work"
        self._work.mkdir()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "TFOPS_KERNELS")
        }
        self._variables = {**inherited, "TFOPS_CACHE_DIR": str(self.cache)}

    def start(self, *command, **variables):
        return subprocess.Popen(
            command,
            cwd=self._work,
            env={**self._variables, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, **variables):
        return finish(self.start(*command, **variables))

    def pip_install(self, *arguments, **variables):
        self.run(self.python, "-m", "pip", "install", "--no-compile", *arguments, **variables)

    def uv_install(self, *arguments, **variables):
        uv("pip", "install", "--quiet", "--python", self.python, *arguments, **variables)

    def train(self, **variables):
        """Runs the user's program, and returns what it saw."""
        result = self.run(self.python, USER_PROGRAM, **variables)
        seen = json.loads(result.stdout.splitlines()[-1])
        return {**seen, "compiled": "compiling the binding" in result.stderr}
