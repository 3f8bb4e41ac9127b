// A shifted copy, as padding and its gradient are away from the borders. A thread writes a run of
// the flat target, so that its store is wide and aligned whatever the length of a row.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/memory.cuh"
#include "ops/pad.h"

namespace tfops::cuda {

template <class Index>
struct ShiftGrid {
  Padding<Index> padding;
  Divisor<Index> row, height, depth;  // Of the target.
  Index units;

  ShiftGrid(const PadPlan& plan, int unit_bytes, int64_t images)
      : padding(PaddingOf<Index>(plan, unit_bytes)),
        row(padding.row.target),
        height(padding.height.target),
        depth(padding.depth.target),
        units(images * padding.depth.target * padding.height.target * padding.row.target) {}

  int64_t SourceImage() const {
    return int64_t{padding.depth.source} * padding.height.source * padding.row.source;
  }
  int64_t TargetImage() const { return int64_t{depth.value} * height.value * row.value; }
};

// Writes units [first, first + N). A row must hold at least N, so that they lie in at most two
// rows.
template <int N, class Unit, class Index>
TFOPS_KERNEL_CODE void ShiftRun(const Unit* source, Unit* target, Index first, Unit fill,
                                const ShiftGrid<Index>& grid) {
  Index row = first;
  const Index column = PopCoordinate(row, grid.row);
  const auto source_start = [&](Index index) {
    const Index h = PopCoordinate(index, grid.height);
    const Index d = PopCoordinate(index, grid.depth);
    return grid.padding.SourceRowStart(index, d, h);
  };
  const Index start = source_start(row);
  const Index next_start =
      N > 1 && first + (grid.row.value - column) < grid.units ? source_start(row + 1) : -1;
  const auto values = Generate<N>([&](int i) {
    const bool wrapped = i > 0 && column + i >= grid.row.value;
    const Index at = column + i - (wrapped ? grid.row.value : 0);
    const Index from = wrapped ? next_start : start;
    return LoadPackIf<1>(from >= 0 && grid.padding.row.Shows(at),
                         source + (from + at - grid.padding.row.shift), fill)[0];
  });
  if (first + N <= grid.units) return StorePack(target + first, values);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (first + i < grid.units) target[first + i] = values[i];
  }
}

// How many images a launch can take with indices that fit an int, if the next must start on a
// multiple of `run` units. It may be 0.
inline int64_t ImagesPerLaunch(const PadPlan& plan, int unit_bytes, int run) {
  const Geometry& geometry = plan.geometry;
  double image = 1.0 * geometry.inner * SizeOf(plan.value_type) / unit_bytes;
  for (const Axis& axis : geometry.axes) {
    image *=
        Max(axis.input + Max<int64_t>(axis.before, 0), axis.output - Min<int64_t>(axis.before, 0));
  }
  const auto fitting = static_cast<int64_t>(kIntRange / 2 / Max(image, 1.0));
  return fitting >= geometry.outer ? geometry.outer : fitting / run * run;
}

// Calls launch(source, target, grid) for each `step` images.
template <class Unit, class Index, class F>
void ForEachLaunch(const CallOf<PadPlan>& call, int64_t step, F&& launch) {
  const int64_t images = call.plan.geometry.outer;
  for (int64_t first = 0; first < images; first += step) {
    const ShiftGrid<Index> grid(call.plan, sizeof(Unit), Min(step, images - first));
    launch(call.buffers.Input<Unit>(0) + first * grid.SourceImage(),
           call.buffers.Output<Unit>(0) + first * grid.TargetImage(), grid);
  }
}

}  // namespace tfops::cuda
