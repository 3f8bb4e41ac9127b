"""The base of the pooling layers."""

from typing import Any, ClassVar

import keras

from keras_layers import _base
from keras_layers._base import Tensor
from tfops import _window
from tfops._shapes import Shape


class Pooling(_base.LayoutLayer):
    """Holds a window, in the attributes that Keras's pooling layers have."""

    _spatial_rank: ClassVar[int]

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: Any,
        data_format: str | None,
        ceil_mode: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        window = _window.parse_window(
            self._spatial_rank, pool_size, strides, padding, ceil_mode, self.data_format
        )
        self.pool_size = window.pool_size
        self.strides = window.strides
        self.padding = padding.lower() if isinstance(padding, str) else window.padding
        self.ceil_mode = bool(ceil_mode)
        self.input_spec = keras.InputSpec(ndim=window.rank)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Returns the pooled shape, with None for each size that is unknown."""
        return self._pooled_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments that make this layer again."""
        return {**super().get_config(), **self._window_options()}

    def _window_options(self) -> dict[str, Any]:
        names = ("pool_size", "strides", "padding", "ceil_mode", "data_format")
        return {name: getattr(self, name) for name in names}

    def _parsed_window(self) -> _window.Window:
        return _window.parse_window(self._spatial_rank, *self._window_options().values())

    def _pooled_shape(self, input_shape: Any) -> Shape:
        return _window.pooled_shape(self._parsed_window(), _base.known_shape(input_shape), "inputs")

    def _window_for(self, inputs: Tensor) -> _window.Window:
        """Returns the window, having checked that it suits `inputs`."""
        window = self._parsed_window()
        _window.pooled_shape(window, _base.known_shape(inputs.shape), "inputs")
        return window
