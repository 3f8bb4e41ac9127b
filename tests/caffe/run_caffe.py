"""Runs nets in real Caffe, under its own Python (3.6).

    run_caffe.py FOLDER...

Each folder holds `net.prototxt`. If Caffe takes the net, the folder gets random weights in
`weights.caffemodel` and `weights.h5`, and the inputs and outputs in `blobs.npz`. Its BatchNorm
layers are then trained on the inputs, twice, and saved in `trained.caffemodel`.
"""

import os
import sys
from pathlib import Path

import numpy as np


def record(caffe, folder):
    rng = np.random.RandomState(0)
    net = caffe.Net(str(folder / "net.prototxt"), caffe.TEST)
    for layer in net.layers:
        for blob in layer.blobs:
            low = 0.5 if layer.type == "BatchNorm" else -1
            blob.data[...] = rng.uniform(low, 1, blob.data.shape)
    net.save(str(folder / "weights.caffemodel"))
    net.save_hdf5(str(folder / "weights.h5"))
    blobs = {}
    for name in net.inputs:
        blobs["input/" + name] = rng.randn(*net.blobs[name].data.shape).astype("float32")
        if name.startswith("whole"):  # indices, flags, and values with ties
            blobs["input/" + name] = np.float32(rng.randint(0, 2, net.blobs[name].data.shape))
        net.blobs[name].data[...] = blobs["input/" + name]
    blobs.update(("output/" + name, value) for name, value in net.forward().items())
    np.savez(str(folder / "blobs.npz"), **blobs)
    if any(layer.type == "BatchNorm" for layer in net.layers):
        net = caffe.Net(str(folder / "net.prototxt"), caffe.TRAIN)
        net.copy_from(str(folder / "weights.caffemodel"))
        for step in range(2):
            net.forward(**{name: blobs["input/" + name] + step for name in net.inputs})
        net.save(str(folder / "trained.caffemodel"))


def main():
    os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112
    sys.path.pop(0)  # This folder is no place to look for Caffe's modules.
    import caffe

    for folder in map(Path, sys.argv[1:]):
        if os.fork() == 0:  # Caffe aborts on a net that it refuses.
            try:
                os.dup2(os.open(str(folder / "log"), os.O_WRONLY | os.O_CREAT), 2)
                record(caffe, folder)
            finally:
                os._exit(0)
        os.wait()


if __name__ == "__main__":
    main()
