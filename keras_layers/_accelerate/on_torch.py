"""`accelerate` on PyTorch."""

import keras
import torch

from keras_layers._accelerate import generic
from keras_layers._accelerate.rules import Place
from keras_layers._backend import KERAS_VERSION
from keras_layers._base import Tensor

# On a GPU, a smaller eager call waits for the host, where ours costs more than PyTorch's.
_LEAST_ELEMENTS = 2**24


@torch.compiler.assume_constant_result
def _is_exporting() -> bool:
    """Dynamo runs this. Had it traced the call, PyTorch 2.11 would say yes under any compiler."""
    return bool(torch.compiler.is_exporting())


def _keras_narrows_64_bits() -> bool:
    """Its pooling then gives float32, which ours would not match."""
    return KERAS_VERSION >= (3, 16) and keras.config.x64_mode() == "off"


class OnBackend(generic.Host):
    """Dynamo traces these methods too."""

    def place(self, x: Tensor, in_exports: bool) -> Place | None:
        if type(x) is not torch.Tensor and not torch.compiler.is_dynamo_compiling():
            return None  # A subclass, such as `DTensor`, would get the portable form.
        if not x.is_floating_point() or x.device.type not in ("cpu", "cuda"):
            return None
        if x.dtype is torch.float64 and _keras_narrows_64_bits():
            return None
        if torch.jit.is_tracing() or _is_exporting():
            return None
        compiled = torch.compiler.is_dynamo_compiling()
        if not compiled and generic.wants_stock_ops():
            return None
        if x.is_cuda and not compiled and x.numel() < _LEAST_ELEMENTS:
            return None
        return Place(x.is_cuda, compiled)

    def expected_place(self, model: keras.Model) -> Place | None:
        return Place(torch.cuda.is_available(), generic.compiles(model))

    def caveat(self, place: Place) -> str | None:
        if place.on_gpu and not place.compiled:
            return f"A tensor of fewer than {_LEAST_ELEMENTS:,} elements keeps the stock op."
        return None

    def is_differentiated(self, x: Tensor) -> bool:
        return bool(x.requires_grad) and torch.is_grad_enabled()
