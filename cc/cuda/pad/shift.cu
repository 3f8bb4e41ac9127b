// Zero padding, and its gradient, which crops. A thread writes 16 bytes wherever it can.
#include "cuda/pad/shift.cuh"

namespace tfops::cuda {
namespace {

template <class Unit, int N, class Index>
__global__ void __launch_bounds__(kBlockThreads)
    Shift(const Unit* __restrict__ source, Unit* __restrict__ target, const ShiftGrid<Index> grid) {
  const Index first = ThreadIndex<Index>() * N;
  if (first < grid.units) ShiftRun<N>(source, target, first, Unit{}, grid);
}

// Returns false if an image is too large for an Index.
template <class Unit, int N, class Index = int>
bool TryShift(const CallOf<PadPlan>& call) {
  const int64_t step =
      sizeof(Index) == 4 ? ImagesPerLaunch(call.plan, sizeof(Unit), N) : call.plan.geometry.outer;
  if (step == 0) return false;
  ForEachLaunch<Unit, Index>(call, step, [&](const Unit* source, Unit* target, const auto& grid) {
    Launch(Shift<Unit, N, Index>, CeilDiv<int64_t>(grid.units, N), call.stream, source, target,
           grid);
  });
  return true;
}

void Run(const CallOf<PadPlan>& call) {
  const PadPlan& plan = call.plan;
  const int element = SizeOf(plan.value_type);
  if (plan.aligned && plan.geometry.inner * element % 16 == 0 && TryShift<uint4, 1>(call)) return;
  WithBitsOf(plan.value_type, [&](auto tag) {
    using Unit = typename decltype(tag)::Type;
    constexpr int N = 16 / sizeof(Unit);
    const bool wide = plan.aligned && PaddingOf<int64_t>(plan, element).row.target >= N;
    if (wide ? TryShift<Unit, N>(call) : TryShift<Unit, 1>(call)) return;
    TryShift<Unit, 1, int64_t>(call);
  });
}

}  // namespace

extern const Kernel<PadPlan> kPadShift{"shift", Run, PadPlan::kZeros, PadPlan::CutsNothing};

}  // namespace tfops::cuda
