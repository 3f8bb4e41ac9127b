"""Local response normalization, padding and pooling as native TensorFlow ops.

Every function takes float16, bfloat16, float32 or float64 in either layout, on the CPU or a GPU,
eagerly, in `tf.function` and under XLA. Importing the package registers the ops, so that a
SavedModel that holds them loads.
"""

from tfops import _frameworks, backward
from tfops._activation import activation, softmax
from tfops._avg_pool import avg_pool
from tfops._info import info
from tfops._kernels import portable
from tfops._library import FallbackWarning, NativeUnavailableError, launch_counts
from tfops._lrn import lrn
from tfops._max_pool import max_pool
from tfops._max_unpool import max_unpool
from tfops._stochastic_pool import stochastic_pool
from tfops._version import __version__ as __version__
from tfops._zero_pad import zero_pad

__all__ = [
    "FallbackWarning",
    "NativeUnavailableError",
    "activation",
    "avg_pool",
    "backward",
    "info",
    "launch_counts",
    "lrn",
    "max_pool",
    "max_unpool",
    "portable",
    "softmax",
    "stochastic_pool",
    "zero_pad",
]

_frameworks.start()
