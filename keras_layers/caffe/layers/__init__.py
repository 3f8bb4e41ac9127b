"""Layers for the parts of a Caffe net that no stock Keras layer computes.

Their axes are those of the tensor as Keras holds it. Saved models name these classes and their
arguments, so neither may change.
"""

from keras_layers.caffe.layers._batch_norm import BatchNormalization, BatchStatistics
from keras_layers.caffe.layers._convolution import Convolution, SharedWeight
from keras_layers.caffe.layers._elementwise import Elementwise, Softmax
from keras_layers.caffe.layers._scaling import Normalize, Scale
from keras_layers.caffe.layers._shapes import Crop, FixedBatch, Reshape, Slice, Transpose

__all__ = [
    "BatchNormalization",
    "BatchStatistics",
    "Convolution",
    "Crop",
    "Elementwise",
    "FixedBatch",
    "Normalize",
    "Reshape",
    "Scale",
    "SharedWeight",
    "Slice",
    "Softmax",
    "Transpose",
]
