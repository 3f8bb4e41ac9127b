"""Keras 3 layers for local response normalization, padding and pooling, on the `tfops` kernels.

Importing the package registers the layers and the ops, so that saved models that hold them load.
"""

# Keras loads its backend, which must come before TensorFlow: PyTorch can crash the other way round.
import keras as _keras  # noqa: F401

from keras_layers import caffe
from keras_layers._average_pooling import AveragePooling1D, AveragePooling2D, AveragePooling3D
from keras_layers._export import export
from keras_layers._lrn import LRN
from keras_layers._max_pooling import MaxPooling1D, MaxPooling2D, MaxPooling3D
from keras_layers._padding import ZeroPadding1D, ZeroPadding2D, ZeroPadding3D
from keras_layers._stochastic_pooling import (
    StochasticPooling1D,
    StochasticPooling2D,
    StochasticPooling3D,
)
from keras_layers._unpooling import MaxUnpooling1D, MaxUnpooling2D, MaxUnpooling3D
from tfops import __version__ as __version__

# Keras has these short names too.
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D

__all__ = [
    "LRN",
    "AveragePooling1D",
    "AveragePooling2D",
    "AveragePooling3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxPooling1D",
    "MaxPooling2D",
    "MaxPooling3D",
    "MaxUnpooling1D",
    "MaxUnpooling2D",
    "MaxUnpooling3D",
    "StochasticPooling1D",
    "StochasticPooling2D",
    "StochasticPooling3D",
    "ZeroPadding1D",
    "ZeroPadding2D",
    "ZeroPadding3D",
    "caffe",
    "export",
]
