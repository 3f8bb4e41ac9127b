"""Autograd, forward mode and `torch.func`, alone and nested."""

import contextlib

import keras
import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.autograd import functional as autograd
from torch.utils.checkpoint import checkpoint

import keras_layers
import tfops
from tests.support.kernels import counting_launches, running_natively
from tests.torch.calls import (
    CALLS,
    NAMES,
    SHAPE,
    WITHOUT_NATIVE_TANGENT,
    assert_as_portable,
    each_call,
    random,
    with_gradient,
)
from tfops._core.op import Input
from tfops._ops.max_unpool import MaxUnpool
from tfops._torch import forms


def loss_of(f):
    """Curved on both sides of the op, so that no derivative of any order is zero."""
    return lambda x: f(x.sin()).sin().sum()


def along(f, v):
    return lambda x: func.jvp(f, (x,), (v,))[1]


def by_autograd(f, x, v, order):
    x = x.detach().requires_grad_()
    value = loss_of(f)(x)
    for _ in range(order):
        (gradient,) = torch.autograd.grad(value, x, create_graph=True)
        value = (gradient * v).sum()
    return gradient


def dual(f, x, v):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))))


def dual_gradient(f, x, v):
    """The forward pass knows nothing of the tangent that reaches its backward pass."""
    x = x.detach().requires_grad_()
    y = f(x)
    return dual(lambda dy: torch.autograd.grad(y, x, dy)[0], y.detach(), y.detach().cos())


def pull_back_twice_pushed(f, x, v):
    y, pull_back = func.vjp(f, x)
    return along(along(lambda dy: pull_back(dy.sin())[0], y.cos()), y)(y)


def under_saved_tensor_hooks(f, x, v):
    with torch.autograd.graph.save_on_cpu():
        return by_autograd(f, x, v, 2)


def vectorized_with_graph(f, x, v):
    x = x.detach().requires_grad_()
    jacobian = autograd.jacobian(lambda x: f(x).sin()[0, 0, 0], x, True, vectorize=True)
    return torch.autograd.grad(jacobian.square().sum(), x)


def checkpointed(reentrant):
    def transform(f, x, v):
        x = x.detach().requires_grad_()
        checkpoint(loss_of(f), x, use_reentrant=reentrant).backward()
        return x.grad

    return transform


def vmap(f, **options):
    return func.vmap(f, randomness="same", **options)


def scaled(f, x):
    """A function of few numbers, for the transforms that cost a pass for each."""
    return lambda weights: loss_of(f)(x * weights)


REVERSE = {
    "backward": lambda f, x, v: with_gradient(f, x),
    "double backward": lambda f, x, v: by_autograd(f, x, v, 2),
    "triple backward": lambda f, x, v: by_autograd(f, x, v, 3),
    "saved tensor hooks": under_saved_tensor_hooks,
    "checkpoint": checkpointed(False),
    "reentrant checkpoint": checkpointed(True),
    "vectorized jacobian": vectorized_with_graph,
    "vectorized hessian": lambda f, x, v: autograd.hessian(
        scaled(f, x), v[0, 0, 0], vectorize=True
    ),
    "dual gradient": dual_gradient,
    "grad": lambda f, x, v: func.grad(loss_of(f))(x),
    "grad of grad": lambda f, x, v: func.grad(lambda x: (func.grad(loss_of(f))(x) * v).sum())(x),
    "vmap": lambda f, x, v: vmap(f, in_dims=2)(torch.stack([x, v, -x], 2)),
    "vmap of vmap": lambda f, x, v: vmap(vmap(f))(torch.stack([x, v])[:, :, None]),
    "vmap of grad": lambda f, x, v: vmap(func.grad(loss_of(f)))(torch.stack([x, v])),
    "grad of vmap": lambda f, x, v: func.grad(loss_of(vmap(f)))(torch.stack([x, v])),
    "backward of vmap": lambda f, x, v: with_gradient(vmap(f), torch.stack([x, v])),
    "jacrev of jacrev": lambda f, x, v: func.jacrev(func.jacrev(scaled(f, x)))(v[0, 0, 0]),
    "jvp of jvp of vjp": pull_back_twice_pushed,
}
FORWARD = {
    "dual": dual,
    "jvp": lambda f, x, v: func.jvp(f, (x,), (v,)),
    "jvp of jvp": lambda f, x, v: along(along(loss_of(f), v), v.cos())(x),
    "jvp of grad": lambda f, x, v: along(func.grad(loss_of(f)), v)(x),
    "grad of jvp": lambda f, x, v: func.grad(along(loss_of(f), v))(x),
    "jvp of vmap": lambda f, x, v: along(vmap(f), torch.stack([v, x]))(torch.stack([x, v])),
    "hessian": lambda f, x, v: func.jacfwd(func.jacrev(scaled(f, x)), randomness="same")(
        v[0, 0, 0]
    ),
    "jacfwd of jacfwd": lambda f, x, v: func.jacfwd(
        func.jacfwd(scaled(f, x), randomness="same"), randomness="same"
    )(v[0, 0, 0]),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("transform", REVERSE | FORWARD)
def test_transform(transform, name, device):
    x, v = random(SHAPE, device), random(SHAPE, device, seed=1)
    native = transform in REVERSE or name not in WITHOUT_NATIVE_TANGENT
    assert_as_portable(lambda: (REVERSE | FORWARD)[transform](CALLS[name], x, v), device, +native)


@each_call
def test_derivatives_match_finite_differences(call, device):
    x = random((1, 4, 4, 2), device).requires_grad_()
    # The portable second derivatives add with atomics on a GPU.
    options = {"fast_mode": True, "nondet_tol": 1e-12, "check_batched_grad": True}
    batched_forward = call is not CALLS["sample"]  # That vmap refuses all random numbers.
    with running_natively(device, 2):
        assert torch.autograd.gradcheck(
            call, x, check_forward_ad=True, check_batched_forward_grad=batched_forward, **options
        )
        assert torch.autograd.gradgradcheck(call, x, check_fwd_over_rev=True, **options)


@each_call
def test_func_grad_runs_the_native_gradient(call, device):
    with running_natively(device, 2):
        func.grad(loss_of(call))(random(SHAPE, device))


@each_call
def test_functionalize(call, device):
    x = random(SHAPE, device)
    torch.testing.assert_close(func.functionalize(call)(x), call(x))


@pytest.mark.parametrize("name", ["max", "lrn"])
def test_linearize(name, device):
    x, v = random(SHAPE, device), random(SHAPE, device, seed=1)
    torch.testing.assert_close(func.linearize(CALLS[name], x)[1](v), along(CALLS[name], v)(x))


@pytest.mark.parametrize("portable_first", [False, True])
def test_a_checkpoint_repeats_the_form_of_its_first_run(portable_first, device):
    x = random(SHAPE, device).requires_grad_()
    first, second = running_natively(device), tfops.portable()
    if portable_first:
        first, second = tfops.portable(), contextlib.nullcontext()
    with first:
        loss = checkpoint(loss_of(CALLS["max"]), x, use_reentrant=False)
    with second, counting_launches() as launches:
        loss.backward()
    assert sum(launches.values()) == (0 if portable_first else 2)
    torch.testing.assert_close(x.grad, func.grad(loss_of(CALLS["max"]))(x))


class UnbatchedUnpool(MaxUnpool):
    """Declares its image as a region op does."""

    inputs = (Input("pooled", differentiable=True, batched=False), Input("indices"))


def test_vmap_loops_over_inputs_that_share_no_batch_axis(device):
    y, indices = keras_layers.ops.max_pool(random(SHAPE, device), 2, return_indices=True)
    op = UnbatchedUnpool((7, 6), "channels_last")
    gradient = vmap(func.grad(loss_of(lambda y: forms.apply(op, y, indices))))
    assert_as_portable(lambda: gradient(torch.stack([y, -y, y * 2])), device, 6)


@pytest.mark.parametrize("name", ["max", "roi pool"])
def test_vmap_over_nothing(name, device):
    x = random(SHAPE, device)
    y, dx = with_gradient(vmap(CALLS[name]), x[None][:0])
    assert (y.shape, dx.shape) == ((0, *CALLS[name](x).shape), (0, *SHAPE))


def test_keras_remat(device):
    x = random(SHAPE, device)
    assert_as_portable(lambda: with_gradient(keras.remat(CALLS["max"]), x), device, 2)


@pytest.mark.parametrize("name", ["lrn", "pad", "max", "avg"])
def test_the_result_may_be_changed_in_place(name, device):
    x = random(SHAPE, device).transpose(1, 3).contiguous().transpose(1, 3)
    assert_as_portable(lambda: with_gradient(lambda x: CALLS[name](x).relu_(), x), device, 2)


def test_changing_a_kept_input_is_an_error(device):
    x = random(SHAPE, device).requires_grad_() * 2
    y = CALLS["lrn"](x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(("name", "share"), [("pad", 0), ("avg", 0), ("max", 1 / 8)])
def test_backward_keeps_no_copy_of_the_input(name, share, device):
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.nbytes), lambda _: None):
        y = CALLS[name](random(SHAPE, device).requires_grad_())
    assert sum(kept) == y.nbytes * share
