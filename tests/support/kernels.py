"""Chooses the kernels that run, and proves that they did."""

import contextlib

import tfops
from tfops import _library


def kernels_of(device):
    """Names every set of native kernels that this host can run on "cpu" or "gpu"."""
    return ["cuda"] if device == "gpu" else list(_library.instruction_sets())


def default_kernels(device):
    return "cuda" if device == "gpu" else _library.instruction_set()


@contextlib.contextmanager
def counting_launches():
    """Gives a dict that, after the block, holds the kernels that ran and how often."""
    before, launches = tfops.launch_counts(), {}
    yield launches
    for name, count in tfops.launch_counts().items():
        if count != before[name]:
            launches[name] = count - before[name]


@contextlib.contextmanager
def running_on(kernels, at_least=1):
    """Selects `kernels`, and fails unless the block launches them, and no others.

    The block must fetch its results, because a GPU program may launch after its call returns.
    """
    previous = _library.instruction_set()
    if kernels != "cuda":
        _library.select_instruction_set(kernels)
    try:
        with counting_launches() as launches:
            yield
    finally:
        _library.select_instruction_set(previous)
    assert launches.keys() <= {kernels}, f"{launches} ran instead of {kernels}"
    assert launches.get(kernels, 0) >= at_least, f"expected {at_least} on {kernels}: {launches}"


def running_natively(device, at_least=1):
    return running_on(default_kernels(device), at_least)


@contextlib.contextmanager
def running_portable():
    """Selects the portable form, and fails if the block launches a native kernel."""
    with counting_launches() as launches, tfops.portable():
        yield
    assert not launches


def least_launches(op, mode, calls):
    """How many launches `calls` forward or backward passes of `op` make at the least."""
    return calls if op.native and (mode != "xla" or op.launches_under_xla) else 0
