"""Loads Caffe models into Keras, exactly or not at all.

```python
from keras_layers import caffe

model = caffe.load("deploy.prototxt", "weights.caffemodel")
```
"""

from keras_layers.caffe import layers
from keras_layers.caffe._api import inspect, load, read_mean
from keras_layers.caffe._model.report import LayerReport, Report
from keras_layers.caffe._net.names import get_layer
from keras_layers.caffe._problems import CaffeError, CaffeWarning, Problem
from keras_layers.caffe._solver.loading import load_solver
from keras_layers.caffe._types.context import LayerContext

__all__ = [
    "CaffeError",
    "CaffeWarning",
    "LayerContext",
    "LayerReport",
    "Problem",
    "Report",
    "get_layer",
    "inspect",
    "layers",
    "load",
    "load_solver",
    "read_mean",
]
