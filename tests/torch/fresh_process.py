"""What needs a process of its own, without TensorFlow. `test_processes` runs this.

Each check runs in a fork, which spares it the seconds that importing PyTorch and Keras takes.
"""

import os
import signal
import sys
import warnings
from pathlib import Path

sys.modules["tensorflow"] = None

import keras  # noqa: E402
import torch  # noqa: E402

X = torch.tensor([[[1.0], [2.0]]])


def pad_twice(x=X):
    """Returns the warnings of an import and two calls, and how many kernels ran."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import keras_layers
        import tfops

        for _ in range(2):
            y = keras_layers.ops.zero_pad(x, 1)
            assert y.flatten().tolist() == [0, 1, 2, 0] if y.is_cpu else y.shape == (1, 4, 1)
    messages = [str(each.message) for each in caught if each.category is tfops.FallbackWarning]
    return messages, sum(tfops.launch_counts().values())


def assert_falls_back(cause, x=X):
    (message,), launches = pad_twice(x)
    assert cause in message
    assert launches == 0


def info():
    import tfops

    return tfops.info()


def check_native():
    assert pad_twice() == ([], 2)
    expected = {"framework": "torch", "torch": torch.__version__, "kernels": "native"}
    assert expected.items() <= info().items()


def check_portable_on_request():
    os.environ["TFOPS_KERNELS"] = "portable"
    assert pad_twice() == ([], 0)
    assert info()["kernels"] == "portable"


def check_a_later_release():
    torch.__version__ = "3.0.0a0+git0123abc"
    assert pad_twice() == ([], 2)


def check_an_earlier_release():
    torch.__version__ = "2.9.1"
    assert_falls_back("need PyTorch 2.11 or later, and this is 2.9.1")


def check_a_release_that_lacks_a_private_name():
    del torch._C._has_storage
    assert_falls_back("_has_storage")
    assert "_has_storage" in info()["reason"]


def check_a_release_that_changes_a_private_function():
    torch._C._has_storage = lambda tensor, other: True
    assert_falls_back("does not suit PyTorch")


def check_native_on_request_refuses_to_fall_back():
    import pytest

    os.environ["TFOPS_KERNELS"] = "native"
    del torch._C._has_storage
    with pytest.raises(Exception, match=r"TFOPS_KERNELS is 'native'.*_has_storage"):
        pad_twice()


def falls_back_on(device, cause):
    import keras_layers  # noqa: F401

    with torch._subclasses.FakeTensorMode():
        assert_falls_back(cause, torch.empty(X.shape, device=device))


def check_a_core_without_cuda():
    from tfops._library.core import Core

    Core.cuda_architectures = lambda self: ()
    falls_back_on("cuda", "built without CUDA")


def check_another_kind_of_device():
    falls_back_on("mps", "not this 'mps'")


def check_the_threads_are_pytorch_s():
    from keras_layers import ops

    def thread_count():
        return len(list(Path("/proc/self/task").iterdir()))

    x, before = torch.zeros(16, 64, 64, 32), thread_count()
    ops.lrn(x)
    assert thread_count() == before
    torch.set_num_threads(3)
    before = thread_count()
    ops.lrn(x)
    assert thread_count() == before + 2
    x.add_(1)  # PyTorch finds its team there.
    assert thread_count() == before + 2


def train_replica(rank, meeting_place):
    import keras_layers
    import tfops

    signal.alarm(300)  # A replica whose partner has failed must not stay behind.

    def gradients(model, x):
        model.zero_grad()
        model(x).square().mean().backward()
        return [weight.grad.clone() for weight in model.parameters()]

    convolution = keras.layers.Conv2D(4, 3, kernel_initializer=keras.initializers.HeNormal(0))
    ours = [keras_layers.ZeroPadding2D(), keras_layers.LRN(), keras_layers.MaxPooling2D(3, 2)]
    model = keras.Sequential([keras.Input((9, 9, 3)), convolution, *ours])
    x = torch.randn(4, 9, 9, 3, generator=torch.Generator().manual_seed(0))
    with tfops.portable():
        expected = gradients(model, x)
    torch.distributed.init_process_group("gloo", meeting_place, world_size=2, rank=rank)
    replica = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        torch.testing.assert_close(gradients(replica, x.chunk(2)[rank]), expected)
    assert sum(tfops.launch_counts().values()) == 12
    torch.distributed.barrier()
    os._exit(0)  # Gloo's destructor can wait for a thread that waits for the interpreter's lock.


def check_distributed_data_parallel():
    in_forks(train_replica, 2, (Path.cwd() / "meeting").as_uri())


def in_forks(function, count, *args):
    torch.multiprocessing.start_processes(function, args, count, start_method="fork")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, check in dict(globals()).items():
        if name.startswith("check_"):
            in_forks(lambda _, check: check(), 1, check)
            print(name)
