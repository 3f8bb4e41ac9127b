// Padding in any mode, and its gradient. A thread writes a pack of channels, or one element.
#include "cuda/device/lookahead.cuh"
#include "cuda/pad/cells.cuh"
#include "cuda/pad/shift.cuh"

namespace tfops::cuda {
namespace {

template <class T, int N, class Index, bool kForward>
__global__ void __launch_bounds__(kBlockThreads)
    PadCells(const T* source, T* target, ComputeType<T> value, Index threads,
             const __grid_constant__ BorderedGrid<Index> grid,
             const __grid_constant__ Lookahead lookahead) {
  if constexpr (!kForward) lookahead.Fetch();
  const Index index = ThreadIndex<Index>();
  if (index >= threads) return;
  const PaddedCell<T, N, Index> cell(index, grid);
  auto pack = kForward ? cell.Shown(source, Narrow<T>(value)) : cell.OwnCopy(source);
  if (!kForward && cell.HasMoreCopies()) pack = cell.SumOfCopies(source);
  StorePack(target + int64_t{index} * N, pack);
}

template <class T, int N, class Index>
void LaunchAs(const CallOf<PadPlan>& call, int64_t images_per_launch) {
  const BorderedGrid<Index> cells(call.plan, N);
  const auto kernel =
      call.plan.kind == PadPlan::kPad ? PadCells<T, N, Index, true> : PadCells<T, N, Index, false>;
  ForEachLaunch<T, int64_t>(
      call, images_per_launch, [&](const T* source, T* target, const auto& grid) {
        const Index threads = grid.units / N;
        const Lookahead lookahead({{source, grid.units / grid.TargetImage() * grid.SourceImage()}},
                                  grid.units * sizeof(T), CeilDiv<int64_t>(threads, kBlockThreads));
        Launch(kernel, threads, call.stream, source, target,
               static_cast<ComputeType<T>>(call.plan.value), threads, cells, lookahead);
      });
}

void Run(const CallOf<PadPlan>& call) {
  const PadPlan& plan = call.plan;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    constexpr int kWide = 16 / sizeof(T);
    const int64_t images = ImagesPerLaunch(plan, sizeof(T), 1);
    if (images == 0) return LaunchAs<T, 1, int64_t>(call, plan.geometry.outer);
    const bool wide = plan.aligned && plan.geometry.inner % kWide == 0;
    wide ? LaunchAs<T, kWide, int>(call, images) : LaunchAs<T, 1, int>(call, images);
  });
}

}  // namespace

extern const Kernel<PadPlan> kPadGeneral{"general", Run};

}  // namespace tfops::cuda
