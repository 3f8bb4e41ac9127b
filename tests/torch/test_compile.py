"""`torch.compile`, the dispatcher's own checks, and the tracers that must get stock ops."""

import keras
import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

import keras_layers
import tfops
from tests.support.kernels import counting_launches, running_natively
from tests.torch.calls import CALLS, NAMES, SHAPE, USUAL, VARIANTS, permuted, random, with_gradient

# Inductor runs a C++ compiler, and adds only its own code between the same launches.
BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.ci)]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def together(names, **layout):
    return lambda x: torch.cat([CALLS[name](x, **layout).flatten() for name in names])


each_selection = pytest.mark.parametrize(
    "names",
    [pytest.param(["unpool"], id="one"), pytest.param(CALLS, id="all", marks=pytest.mark.slow)],
)


@pytest.mark.parametrize("backend", ["eager", *BACKENDS])
@pytest.mark.parametrize(
    "names", [USUAL, pytest.param(VARIANTS, marks=pytest.mark.ci)], ids=["usual", "variants"]
)
def test_one_graph(names, backend, device):
    function = together(names, data_format="channels_first")
    x = permuted(random(SHAPE, device), "channels_first")
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    with running_natively(device, 2 * len(names)):
        actual = with_gradient(compiled, x)
    torch.testing.assert_close(actual, with_gradient(function, x))


@pytest.mark.parametrize("backend", BACKENDS)
@each_selection
def test_one_graph_serves_every_size(names, backend, device):
    function, counter = together(names), CompileCounterWithBackend(backend)
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for shape in [(2, 9, 8, 5), (3, 12, 7, 4), (6, 10, 15, 3)]:
        x = random(shape, device)
        with running_natively(device, 2 * len(names)):
            actual = with_gradient(compiled, x)
        torch.testing.assert_close(actual, with_gradient(function, x))
    assert counter.frame_count == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_size_may_be_the_shape_of_another_tensor(dynamic, device):
    def function(x):
        return tfops.resize(tfops.max_pool(x, 2), x.shape[2:])

    x = random(SHAPE, device)
    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    torch.testing.assert_close(with_gradient(compiled, x), with_gradient(function, x))


def test_a_batch_that_depends_on_data(device):
    def function(x):
        return CALLS["max"](x[x[:, 0, 0, 0] > 0])

    x = random((8, 5, 5, 2), device)
    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        running_natively(device),
    ):
        actual = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(actual, function(x))


def test_transforms_inside_a_graph(device):
    def function(x):
        gradient = torch.func.grad(lambda x: CALLS["max"](CALLS["lrn"](x)).sin().sum())
        return torch.vmap(gradient)(x[:, None]), torch.func.jvp(CALLS["avg"], (x,), (x.cos(),))

    x = random(SHAPE, device)
    with running_natively(device, 6):
        actual = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(actual, function(x))


def test_the_portable_form_compiles(device):
    def function(x):
        return CALLS["unpool"](CALLS["lrn"](x))

    x = random(SHAPE, device)
    with counting_launches() as launches, tfops.portable():
        actual = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    assert not launches
    torch.testing.assert_close(actual, function(x))


def test_arguments_that_a_graph_cannot_hold(device):
    def function(x):
        y = keras_layers.ops.max_pool(x, range(2, 4), np.int64(2))
        y.sum().backward()
        return y

    x = random(SHAPE, device).requires_grad_()
    with running_natively(device, 2):
        actual = torch.compile(function, backend="aot_eager")(x), x.grad.clone()
    x.grad = None
    torch.testing.assert_close(actual, (function(x), x.grad))


def test_a_bad_argument_is_named():
    compiled = torch.compile(lambda x: keras_layers.ops.max_pool(x, 9), backend="aot_eager")
    with pytest.raises(Exception, match="`pool_size` is larger than the padded input"):
        compiled(random(SHAPE, "cpu"))


def make_model():
    weights = {"kernel_initializer": keras.initializers.GlorotUniform(seed=0)}
    x = keras.Input((12, 12, 3))
    y = keras.layers.Conv2D(4, 3, **weights)(keras_layers.ZeroPadding2D()(x))
    y = keras_layers.LRN(3, 0.5)(y)
    y = keras_layers.MaxUnpooling2D()([*keras_layers.MaxPooling2D(2, return_indices=True)(y), y])
    y = keras_layers.AveragePooling2D(3, 2, "same")(y)
    y = keras_layers.StochasticPooling2D(2, seed=1)(y)
    return keras.Model(x, keras.layers.Dense(1, **weights)(keras.layers.Flatten()(y)))


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.ci)])
def test_a_model_is_one_graph_and_draws_as_it_does_eagerly(dynamic, device):
    model, twin, x = make_model(), make_model(), random((2, 12, 12, 3), device, torch.float32)
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    with running_natively(device, 12):
        first, second = compiled(x, training=True), compiled(x, training=True)
    torch.testing.assert_close((first, second), (twin(x, training=True), twin(x, training=True)))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("backend", BACKENDS)
def test_fit_with_jit_compile(backend, device):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(8, 12, 12, 3)), rng.normal(size=(8, 1))
    losses, variables = [], []
    for jit_compile in (True, False):
        model = make_model()
        model.compile("sgd", "mse", jit_compile=jit_compile)
        with torch.compiler.set_stance(force_backend=backend), running_natively(device, 20):
            losses.append(model.fit(x, y, 4, 2, verbose=0, shuffle=False).history["loss"])
        assert model.jit_compile == jit_compile
        variables.append([variable.value for variable in model.variables])  # The seed too.
    torch.testing.assert_close(*variables)
    # There PyTorch 2.11 reports a loss that is about 1% off, for a model of stock layers too.
    if (backend, device) != ("inductor", "gpu"):
        np.testing.assert_allclose(*losses, rtol=1e-4)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "tfops":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    x = permuted(random(SHAPE, device), "channels_last")
    with Recorder() as recorder:
        with_gradient(CALLS[name], x)
    assert len(recorder.calls) >= 2
    for operator, args in recorder.calls:
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


class Module(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.function = together([name for name in names if name != "sample"])

    def forward(self, x):
        return self.function(x)


def test_jit_trace_holds_stock_ops(device):
    module = Module(USUAL)
    traced = torch.jit.trace(module, random(SHAPE, device), check_trace=False)
    assert not any(word in str(traced.inlined_graph) for word in ("tfops::", "PythonOp"))
    x = random((3, 9, 8, 4), device, seed=1)
    torch.testing.assert_close(traced(x), module(x))


@each_selection
@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.ci)])
def test_export_holds_stock_ops(names, strict, device):
    module, free = Module(names), ({0: torch.export.Dim.DYNAMIC},)
    example = (random(SHAPE, device),)
    program = torch.export.export(module, example, dynamic_shapes=free, strict=strict)
    assert not any("tfops" in str(node.target) for node in program.graph.nodes)
    x = random((3, *SHAPE[1:]), device, seed=1)
    torch.testing.assert_close(program.module()(x), module(x))


def test_export_refuses_a_size_that_a_dilated_window_misses():
    module, free = Module([]), ({1: torch.export.Dim.DYNAMIC},)
    module.function = lambda x: keras_layers.ops.max_pool(x, 2, 1, 3, dilation_rate=4)
    program = torch.export.export(module, (random((1, 6, 1), "cpu"),), dynamic_shapes=free).module()
    x = random((1, 4, 1), "cpu")
    torch.testing.assert_close(program(x), module(x))
    with pytest.raises((AssertionError, RuntimeError), match=">= 4"):
        program(x[:, :3])


@pytest.mark.ci
@pytest.mark.parametrize("name", ["lrn", "pad", "max", "avg", *VARIANTS])
def test_export_keeps_spatial_sizes_free(name, device):
    module, free = Module([name]), (dict.fromkeys(range(3), torch.export.Dim.DYNAMIC),)
    program = torch.export.export(module, (random((2, 12, 15, 4), device),), dynamic_shapes=free)
    x = random((3, 17, 10, 4), device, seed=1)
    torch.testing.assert_close(program.module()(x), module(x))
