"""The boxes of a region case, and RoIAlign in float64 NumPy."""

from typing import Any

import numpy as np
import numpy.typing as npt

from benchmarks.cases import ROI_SAMPLES, Case

Array = npt.NDArray[np.float64]


def boxes_and_indices(case: Case) -> tuple[npt.NDArray[Any], npt.NDArray[np.int32]]:
    """Returns boxes with sides of 3 to 25% of the map's, the same for each pair of images.

    They keep a cell's distance from the border, where the peers' rules differ.
    """
    random = np.random.default_rng(0)
    sizes = np.array([case.width or case.side, case.side])
    sides = random.uniform(0.03, 0.25, (2 * case.boxes, 2)) * sizes
    corners = 1 + random.random(sides.shape) * (sizes - sides - 2)
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    indices = np.arange(case.batch, dtype=np.int32).repeat(case.boxes)
    dtype = np.float64 if case.dtype == "float64" else np.float32
    return np.resize(boxes, (len(indices), 4)).astype(dtype), indices


def roi_align(case: Case, x: Array, dy: Array) -> tuple[Array, Array]:
    """Returns y and dx, channels first."""
    y, dx = np.empty_like(dy), np.zeros_like(x)
    for at, (box, image) in enumerate(zip(*boxes_and_indices(case), strict=True)):
        left, top, right, bottom = map(float, box - 0.5)
        rows, down = _weights(top, bottom, case.size)
        columns, across = _weights(left, right, case.size)
        y[at] = down @ x[image, :, rows, columns] @ across.T
        dx[image, :, rows, columns] += down.T @ dy[at] @ across
    return y, dx


def _weights(start: float, end: float, bins: int) -> tuple[slice, Array]:
    """Returns the cells that a box touches along one axis, and each one's weight in each bin."""
    count = bins * ROI_SAMPLES
    samples = start + (np.arange(count) + 0.5) * (end - start) / count
    cells = slice(int(start), int(end) + 2)
    weights = np.maximum(1 - np.abs(samples[:, None] - np.arange(cells.start, cells.stop)), 0)
    return cells, weights.reshape(bins, ROI_SAMPLES, -1).mean(1)
