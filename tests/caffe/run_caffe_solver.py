"""Runs solvers in real Caffe, under its own Python (3.6).

    run_caffe_solver.py STEPS FOLDER...

Each folder holds `caffe_solver.prototxt`, and perhaps `given.caffemodel` to start from. It gets the
weights in `start.caffemodel` and `end.caffemodel`, and in `tested.npz` the outputs of the test net
for its first batch after the last step.
"""

import os
import sys
from pathlib import Path

import numpy as np


def train(caffe, steps):
    solver = caffe.get_solver("caffe_solver.prototxt")
    if Path("given.caffemodel").exists():
        solver.net.copy_from("given.caffemodel")
    solver.net.save("start.caffemodel")
    solver.step(steps)
    solver.net.save("end.caffemodel")
    solver.test_nets[0].share_with(solver.net)
    np.savez("tested.npz", **solver.test_nets[0].forward())


def main():
    os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112
    sys.path.pop(0)  # This folder is no place to look for Caffe's modules.
    import caffe

    for folder in sys.argv[2:]:
        os.chdir(folder)
        train(caffe, int(sys.argv[1]))


if __name__ == "__main__":
    main()
