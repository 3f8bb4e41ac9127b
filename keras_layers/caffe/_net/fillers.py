"""Caffe's rules for the first values of a weight."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_layers.caffe._problems import quote
from keras_layers.caffe._read.schema import enum_name

Dims = tuple[int, ...]
Random = np.random.Generator


def _fan(filler: Any, shape: Dims) -> float:
    count = math.prod(shape)
    fan_in, fan_out = (count / size for size in (*shape, 1, 1)[:2])
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    return fans[enum_name(filler, "variance_norm")]


def _uniform(low: float, high: float, shape: Dims, rng: Random) -> Any:
    return rng.random(shape, np.float32) * (high - low) + low


def _gaussian(filler: Any, shape: Dims, rng: Random) -> Any:
    values = rng.standard_normal(shape, np.float32) * filler.std + filler.mean
    if filler.sparse >= 0 and shape:
        values *= rng.random(shape, np.float32) < filler.sparse / shape[0]
    return values


def _xavier(filler: Any, shape: Dims, rng: Random) -> Any:
    bound = math.sqrt(3 / _fan(filler, shape))
    return _uniform(-bound, bound, shape, rng)


def _msra(filler: Any, shape: Dims, rng: Random) -> Any:
    return rng.standard_normal(shape, np.float32) * math.sqrt(2 / _fan(filler, shape))


def _positive_unitball(_: Any, shape: Dims, rng: Random) -> Any:
    values = rng.random(shape, np.float32)
    return values / values.sum(tuple(range(1, len(shape))), keepdims=True)


def _bilinear(_: Any, shape: Dims, __: Random) -> Any:
    size = shape[-1]
    ramp = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
    return np.broadcast_to(np.outer(ramp, ramp), shape)


_FILLERS: dict[str, Callable[[Any, Dims, Random], Any]] = {
    "bilinear": _bilinear,
    "constant": lambda filler, shape, _: np.full(shape, filler.value, np.float32),
    "gaussian": _gaussian,
    "msra": _msra,
    "positive_unitball": _positive_unitball,
    "uniform": lambda filler, shape, rng: _uniform(filler.min, filler.max, shape, rng),
    "xavier": _xavier,
}


def fault(filler: Any, shape: tuple[int | None, ...]) -> str | None:
    """Why `fill` cannot make this weight."""
    if filler.type not in _FILLERS:
        return f"has the unsupported filler type {quote(filler.type)}"
    if filler.type == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
        return f"has shape {shape}, but its bilinear filler needs a square 2-D kernel"
    return None


def fill(filler: Any, shape: Dims) -> np.ndarray:
    """Values for a blob of Caffe's `shape`."""
    # The legacy global state is the one that keras.utils.set_random_seed sets.
    rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
    return np.asarray(_FILLERS[filler.type](filler, shape, rng), np.float32)
