// Adaptive pooling in 2-D that shrinks both axes. A thread takes one column of one row of windows,
// in a few channels. With channels first those are successive planes, which share its arithmetic.
#pragma once

#include "cuda/device/planes.cuh"
#include "cuda/window/site.cuh"
#include "ops/pool.h"

namespace tfops::cuda {

// AdaptiveReach with fast division, for sizes whose product fits an int.
struct Parts {
  Divisor<int> cells, windows;

  explicit Parts(const Axis& axis) : cells(axis.input), windows(axis.output) {}

  TFOPS_KERNEL_CODE int Start(int window) const { return window * cells.value / windows; }
  TFOPS_KERNEL_CODE int End(int window) const {
    return ((window + 1) * cells.value + windows.value - 1) / windows;
  }
  TFOPS_KERNEL_CODE int Length(int window) const { return End(window) - Start(window); }
  // A cell lies in this window, and perhaps in the one before.
  TFOPS_KERNEL_CODE int LastOver(int cell) const {
    return ((cell + 1) * windows.value - 1) / cells;
  }
  TFOPS_KERNEL_CODE bool InEarlier(int cell, int window) const {
    return cell * windows.value < window * cells.value;
  }
};

struct AdaptiveGrid {
  Parts rows, columns;
  Divisor<int> packs;
  int strips;  // Rows of windows, in all the images. The planes of a thread count as one image.
  int strips_per_block;

  TFOPS_INLINE int Cells() const { return rows.cells.value * columns.cells.value; }
  TFOPS_INLINE int Windows() const { return rows.windows.value * columns.windows.value; }
};

inline bool Shrinks(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  for (const Axis& axis : geometry.axes) {
    if (axis.output > axis.input || (axis.input + 1) * (axis.output + 1) > kIntRange) return false;
  }
  return geometry.spacing == Spacing::kAdaptive && geometry.axes[0].IsAbsent() &&
         ImageFitsInt(geometry) &&
         geometry.outer * geometry.axes[1].output * geometry.axes[2].input * geometry.inner <
             kIntRange;
}

// A thread takes `lanes` of the inner axis, or `planes` of the outer.
inline AdaptiveGrid AdaptiveGridOf(const Geometry& geometry, int lanes, int planes) {
  return {Parts(geometry.axes[1]), Parts(geometry.axes[2]), Divisor<int>(geometry.inner / lanes),
          static_cast<int>(geometry.outer / planes * geometry.axes[1].output),
          static_cast<int>(Max<int64_t>(kBlockThreads / geometry.axes[2].input, 1))};
}

}  // namespace tfops::cuda
