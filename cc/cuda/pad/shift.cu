// Zero padding, and its gradient, which crops. A thread writes 16 bytes wherever it can.
#include "cuda/device/launch.cuh"
#include "cuda/device/memory.cuh"
#include "ops/pad.h"

namespace tfops::cuda {
namespace {

template <class Index>
struct Grid {
  Padding<Index> padding;
  Divisor<Index> row, height, depth;
  Index units;
};

// A row must hold at least N units, so that a thread's units lie in at most two rows.
template <class Unit, int N, class Index>
__global__ void __launch_bounds__(kBlockThreads)
    Shift(const Unit* __restrict__ source, Unit* __restrict__ target, const Grid<Index> grid) {
  const Index first = ThreadIndex<Index>() * N;
  if (first >= grid.units) return;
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
                         source + (from + at - grid.padding.row.shift), Unit{})[0];
  });
  if (first + N <= grid.units) return StorePack(target + first, values);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (first + i < grid.units) target[first + i] = values[i];
  }
}

// Launches on `images` outer indices from `first` on.
template <class Unit, int N, class Index>
void LaunchShift(const CallOf<PadPlan>& call, int64_t first, int64_t images) {
  const auto padding = PaddingOf<Index>(call.plan, sizeof(Unit));
  const int64_t source = int64_t{padding.depth.source} * padding.height.source * padding.row.source;
  const int64_t target = int64_t{padding.depth.target} * padding.height.target * padding.row.target;
  const Grid<Index> grid{padding, Divisor<Index>(padding.row.target),
                         Divisor<Index>(padding.height.target),
                         Divisor<Index>(padding.depth.target), static_cast<Index>(images * target)};
  Launch(Shift<Unit, N, Index>, CeilDiv<int64_t>(grid.units, N), call.stream,
         call.buffers.Input<Unit>(0) + first * source,
         call.buffers.Output<Unit>(0) + first * target, grid);
}

// Splits a huge batch into launches whose indices fit an int, each starting on a 16-byte boundary.
template <class Unit, int N>
bool TryNarrowLaunches(const CallOf<PadPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  const int64_t image =
      geometry.OutputPlane() * geometry.inner * SizeOf(call.plan.value_type) / sizeof(Unit);
  const int64_t fitting = kIntRange / 2 / image;
  const int64_t step = fitting >= geometry.outer ? geometry.outer : fitting / N * N;
  if (step == 0) return false;
  for (int64_t first = 0; first < geometry.outer; first += step) {
    LaunchShift<Unit, N, int>(call, first, Min(step, geometry.outer - first));
  }
  return true;
}

void Run(const CallOf<PadPlan>& call) {
  const PadPlan& plan = call.plan;
  const int element = SizeOf(plan.value_type);
  const bool aligned = call.plan.aligned;
  if (aligned && plan.geometry.inner * element % 16 == 0 && TryNarrowLaunches<uint4, 1>(call))
    return;
  WithBitsOf(plan.value_type, [&](auto tag) {
    using Unit = typename decltype(tag)::Type;
    constexpr int N = 16 / sizeof(Unit);
    const bool wide = aligned && PaddingOf<int64_t>(plan, element).row.target >= N;
    if (wide ? TryNarrowLaunches<Unit, N>(call) : TryNarrowLaunches<Unit, 1>(call)) return;
    LaunchShift<Unit, 1, int64_t>(call, 0, plan.geometry.outer);
  });
}

}  // namespace

extern const Kernel<PadPlan> kPadShift{"shift", Run, PadPlan::kZeros, PadPlan::CutsNothing};

}  // namespace tfops::cuda
