"""Local response normalization, padding and pooling as native TensorFlow ops.

Every function takes float16, bfloat16, float32 or float64 in either layout, on the CPU or a GPU,
eagerly, in `tf.function` and under XLA. TensorFlow is imported when a function first needs it.
The ops are registered once both packages are imported, so that a SavedModel that holds them loads.
"""

import importlib.util as _importlib_util
import typing as _typing

from tfops import _frameworks
from tfops._core.kernels import portable as portable
from tfops._info import info as info
from tfops._library import FallbackWarning as FallbackWarning
from tfops._library import NativeUnavailableError as NativeUnavailableError
from tfops._library import launch_counts as launch_counts
from tfops._ops.adaptive_pool import adaptive_avg_pool as adaptive_avg_pool
from tfops._ops.adaptive_pool import adaptive_max_pool as adaptive_max_pool
from tfops._ops.avg_pool import avg_pool as avg_pool
from tfops._ops.lp_pool import lp_pool as lp_pool
from tfops._ops.lrn import lrn as lrn
from tfops._ops.max_pool import max_pool as max_pool
from tfops._ops.max_unpool import max_unpool as max_unpool
from tfops._ops.pad import pad as pad
from tfops._ops.roi_align import roi_align as roi_align
from tfops._ops.roi_pool import roi_pool as roi_pool
from tfops._ops.stochastic_pool import stochastic_pool as stochastic_pool
from tfops._ops.zero_pad import zero_pad as zero_pad
from tfops._version import __version__ as __version__

_WRITTEN_IN_TENSORFLOW = ("activation", "backward", "softmax")

# `help` and `import *` fetch every name that is listed, and must work without TensorFlow.
_listed = _WRITTEN_IN_TENSORFLOW if _importlib_util.find_spec("tensorflow") else ()

__all__ = sorted([*(name for name in globals() if name[0] != "_"), *_listed])

if _typing.TYPE_CHECKING:
    from tfops import backward as backward
    from tfops._tensorflow.activation import activation as activation
    from tfops._tensorflow.activation import softmax as softmax
else:

    def __getattr__(name: str) -> _typing.Any:
        if name not in _WRITTEN_IN_TENSORFLOW:
            raise AttributeError(f"module 'tfops' has no attribute {name!r}")
        import tfops.backward
        from tfops._tensorflow.activation import activation, softmax

        globals().update(activation=activation, softmax=softmax, backward=tfops.backward)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_frameworks.start()
