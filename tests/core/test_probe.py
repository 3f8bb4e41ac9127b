"""Parts of the core that no op of the package, or no host here, reaches: see probe.cc."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CC = HERE.parents[1] / "cc"


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    parts = ["attributes", "call", "host_memory", "kernel_lists", "op"]
    sources = [
        *(CC / f"core/{part}.cc" for part in parts),
        CC / "cpu/instruction_sets.cc",
        CC / "cuda/device/absent.cc",
        HERE / "probe.cc",
    ]
    # One unit, so that the standard headers are read once.
    (folder / "all.cc").write_text(
        "".join(
            f'#define Registry Registry{i}\n#include "{path}"\n#undef Registry\n'
            for i, path in enumerate(sources)
        )
    )
    subprocess.run(
        ["c++", "-std=c++17", f"-I{CC}", "all.cc", "-o", "probe"], cwd=folder, check=True
    )
    return lambda *words: subprocess.check_output([folder / "probe", *map(str, words)], text=True)


def test_an_attribute_that_a_fast_path_does_not_know_falls_to_the_general_kernel(ask):
    assert ask("toy", "rate", 2) == "fast [7, 4]"
    assert ask("toy", "later", 1) == "fast [7, 4]"
    assert ask("toy", "later", 2) == "general [7, 4]"


def test_the_gpus_that_a_build_serves(ask):
    def served(spelt, built, jit=True):
        gpus = (70, 75, 80, 86, 90, 100, 120)
        return [gpu for gpu in gpus if ask("serves", spelt, gpu, jit, *built) == "1"]

    assert served("75-real 80-real 90", (75, 80, 90)) == [75, 80, 86, 90, 100, 120]
    assert served("75-real 80-real 90", (75, 80, 90), jit=False) == [75, 80, 86, 90]
    assert served("90-real", (90,)) == [90]
    assert served("90a", (90,)) == [90]
    assert served("86", (86,)) == [86, 90, 100, 120]
    assert served("75 90-real", (75, 90)) == [75, 80, 86, 90, 100, 120]
    assert served("80-virtual", (80,), jit=False) == []
    assert served("native", (80,)) == [80, 86]
    assert served("all-major", (80, 90)) == [80, 86, 90, 100, 120]


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": 1000}, 1000),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 2000, "memory.max": 3000}, 2000),
        ("0::/outside/the/container", {"memory.max": 1000}, 1000),
        ("5:cpu:/x\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 4000}, 4000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        ("0::/", {"memory.max": "max"}, None),
    ],
)
def test_the_memory_is_a_containers_limit(ask, tmp_path, groups, files, limit):
    machine = int(ask("memory", tmp_path))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine > 2**28
    assert int(ask("memory", tmp_path)) == (limit or machine)
