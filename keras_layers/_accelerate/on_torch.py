"""`accelerate` on PyTorch."""

import keras
import torch

from keras_layers._accelerate import generic
from keras_layers._accelerate.rules import Place
from keras_layers._accelerate.stock import PADDING, Kind
from keras_layers._backend import KERAS_VERSION


def _least_elements(kind: Kind, place: Place) -> int:
    """A smaller eager call is bound by the host, where ours costs more than PyTorch's."""
    return 2**24 if place.on_gpu else 2**22 if kind.family == PADDING else 0


@torch.compiler.assume_constant_result
def _is_exporting() -> bool:
    """Dynamo runs this. Had it traced the call, PyTorch 2.11 would say yes under any compiler."""
    return bool(torch.compiler.is_exporting())


def _keras_narrows_64_bits() -> bool:
    """Its pooling then gives float32, which ours would not match."""
    return KERAS_VERSION >= (3, 16) and keras.config.x64_mode() == "off"


class OnBackend(generic.Host):
    """Dynamo traces these methods too."""

    def place(self, x: torch.Tensor, in_exports: bool) -> Place | None:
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
        return Place(x.is_cuda, compiled)

    def expected_place(self, model: keras.Model) -> Place | None:
        return Place(torch.cuda.is_available(), generic.compiles(model))

    def is_too_small(self, x: torch.Tensor, kind: Kind, place: Place) -> bool:
        return not place.compiled and bool(x.numel() < _least_elements(kind, place))

    def caveat(self, place: Place, kinds: list[Kind]) -> str | None:
        least = max((_least_elements(kind, place) for kind in kinds), default=0)
        if place.compiled or not least:
            return None
        what = "A tensor" if place.on_gpu else "Padding"
        return f"{what} of fewer than {least:,} elements keeps the stock op."

    def is_differentiated(self, x: torch.Tensor) -> bool:
        return bool(x.requires_grad) and torch.is_grad_enabled()
