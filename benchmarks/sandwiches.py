"""One layer between two convolutions, stock and ours: the evidence for `accelerate`'s rules."""

import dataclasses
import functools
from typing import Any

import keras

import keras_layers
from benchmarks import applications, models


@dataclasses.dataclass(frozen=True)
class Sandwich:
    """A class that both packages have, or a global average, on 64 channels of this size."""

    kind: str
    arguments: tuple[int, ...]
    sizes: tuple[int, ...] = (112, 112)
    data_format: str = "channels_last"

    @property
    def name(self) -> str:
        """The call that makes the stock layer, and the layout."""
        arguments = ", ".join(map(str, self.arguments))
        return f"{self.kind}{len(self.sizes)}D({arguments}) {self.data_format}"

    def model(self, package: Any) -> Any:
        """Returns the model, with the layer of `keras.layers` or of `keras_layers`."""
        first = self.data_format == "channels_first"
        images = keras.Input((8, *self.sizes) if first else (*self.sizes, 8))
        x = self._convolution()(images)
        if self.kind != "GlobalAveragePooling":
            x = self._layer(package, self.kind, *self.arguments)(x)
        elif package is keras_layers:
            x = self._layer(package, "AveragePooling", self.sizes)(x)
        else:
            x = self._layer(package, self.kind, keepdims=True)(x)
        x = self._convolution()(x)
        return keras.Model(images, self._layer(keras.layers, "GlobalAveragePooling")(x))

    def _convolution(self) -> Any:
        options = {"activation": "relu", "kernel_initializer": models.he_uniform}
        return self._layer(keras.layers, "Conv", 64, 3, padding="same", **options)

    def _layer(self, package: Any, kind: str, *arguments: Any, **options: Any) -> Any:
        layer_class = getattr(package, f"{kind}{len(self.sizes)}D")
        return layer_class(*arguments, data_format=self.data_format, **options)


SANDWICHES = {
    sandwich.name: sandwich
    for sandwich in (
        Sandwich("MaxPooling", (3, 2)),
        Sandwich("MaxPooling", (2, 2)),
        Sandwich("MaxPooling", (1, 2)),
        Sandwich("AveragePooling", (2, 2)),
        Sandwich("AveragePooling", (3, 2)),
        Sandwich("AveragePooling", (3, 1)),
        Sandwich("MaxPooling", (3, 2), data_format="channels_first"),
        Sandwich("MaxPooling", (2, 2), data_format="channels_first"),
        Sandwich("AveragePooling", (3, 1), data_format="channels_first"),
        Sandwich("MaxPooling", (3, 2), (12544,)),
        Sandwich("MaxPooling", (2, 2), (12544,)),
        Sandwich("AveragePooling", (3, 2), (12544,)),
        Sandwich("MaxPooling", (2, 2), (16, 28, 28)),
        Sandwich("AveragePooling", (3, 2), (16, 28, 28)),
        Sandwich("GlobalAveragePooling", ()),
        Sandwich("AdaptiveAveragePooling", (9,)),
        Sandwich("AdaptiveAveragePooling", (9,), data_format="channels_first"),
        Sandwich("ZeroPadding", (1,)),
    )
}


class Run(applications.Run):
    """A training step or inference of one of `SANDWICHES`."""

    def variants(self) -> dict[str, Any]:
        """Returns the two models, whose weights are equal."""
        return _variants(self.net, self.policy)

    def must_be_native(self) -> bool:
        """Under XLA on a GPU, our zero padding is XLA's own."""
        return not (SANDWICHES[self.net].kind == "ZeroPadding" and self.compiled)


@functools.lru_cache(maxsize=1)
def _variants(net: str, policy: str) -> dict[str, Any]:
    with models.under_policy(policy):
        return {
            "stock": SANDWICHES[net].model(keras.layers),
            "ours": SANDWICHES[net].model(keras_layers),
        }
