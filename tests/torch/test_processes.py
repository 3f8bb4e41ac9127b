"""Other releases of PyTorch, other builds of the core, threads and replicas."""

from tests.support.process import run_python, seeing_only


def test_in_a_fresh_process_without_tensorflow(tmp_path):
    env = {"TFOPS_KERNELS": "auto", "GLOO_SOCKET_IFNAME": "lo", **seeing_only("cpu")}
    result = run_python("-m", "tests.torch.fresh_process", cwd=tmp_path, env=env)
    assert result.stdout.split()[-1] == "check_distributed_data_parallel"
