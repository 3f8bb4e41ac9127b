"""PyTorch's streams, graphs, devices and allocator."""

import pytest
import torch

from keras_layers import ops
from tests.support.kernels import counting_launches, running_natively
from tests.torch.calls import CALLS, each_call, permuted, random, with_gradient

pytestmark = pytest.mark.gpu

SHAPE = (8, 32, 32, 16)


def values(seed=0):
    return random(SHAPE, "gpu", torch.float32, seed)


@each_call
def test_a_side_stream(call):
    source = values()
    expected, x = with_gradient(call, source), torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), running_natively("gpu", 2):
        with_gradient(call, x)  # The first allocation on a stream may wait for the device.
        torch.cuda._sleep(50_000_000)  # A kernel on any other stream would still find zeros.
        actual = with_gradient(call, x.copy_(source))
    torch.cuda.synchronize()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "sample"])
def test_a_cuda_graph(name):
    x, graph, stream = values(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradient(CALLS[name], x)
    with running_natively("gpu", 2), torch.cuda.graph(graph, stream=stream):
        actual = with_gradient(CALLS[name], x)
    x.copy_(values(seed=1))
    with counting_launches() as launches:
        graph.replay()
    assert not launches
    torch.testing.assert_close(actual, with_gradient(CALLS[name], x), rtol=0, atol=0)


def test_a_cuda_graph_draws_anew_without_a_seed():
    x, graph = values().abs(), torch.cuda.CUDAGraph()
    ops.stochastic_pool(x, 2, training=True)
    with running_natively("gpu"), torch.cuda.graph(graph):
        y = ops.stochastic_pool(x, 2, training=True)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert not torch.equal(first, y)


@pytest.mark.parametrize("name", ["lrn", "pad", "avg"])
def test_only_the_result_is_allocated(name):
    x = permuted(values(), "channels_last").requires_grad_()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y = CALLS[name](x)
    assert 0 <= torch.cuda.max_memory_allocated() - before - y.nbytes < 1024


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one():
    x = values()
    with running_natively("gpu", 4):
        actual = with_gradient(CALLS["unpool"], x.to("cuda:1"))
    assert (actual[0].device.index, torch.cuda.current_device()) == (1, 0)
    torch.testing.assert_close(actual, with_gradient(CALLS["unpool"], x), check_device=False)
