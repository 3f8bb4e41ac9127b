// The gradient of max and stochastic pooling for large windows of stride 1. Each window adds to the
// cell that it picked, where a tile would have each cell ask all the windows over it.
#include "cuda/window/column_walk.cuh"
#include "ops/pool.h"

namespace tfops::cuda {
namespace {

template <class T, int K>
__global__ void __launch_bounds__(kMostWalkers, 2)
    WalkScatter(const T* dy, const std::uint8_t* offsets, T* dx,
                const __grid_constant__ WalkGrid grid) {
  const ColumnWalk<K, Direction::kBackward> walk(grid);
  constexpr int kRows = walk.kRows, kHeld = K - 1 + kRows;
  __shared__ float sums[kHeld][kSlots];
  const auto result_gradients = walk.InResult(dy);
  const auto picks = walk.InResult(offsets);
  const auto gradients = walk.Written(dx);
  T loaded[kRows];
  std::uint8_t cells[kRows];
  result_gradients.Load(walk.WindowsEndingAt(walk.start), loaded);
  picks.Load(walk.WindowsEndingAt(walk.start), cells);
  ClearSlots(sums);

  for (int first = walk.start; first < walk.stop; first += kRows) {
    float terms[kRows];
    float* targets[kRows];
    int columns[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      // A short division, exact for the window's cells. Any other offset is left past the columns.
      const int row = Min(cells[r] * CeilDiv(1024, K) >> 10, K - 1);
      terms[r] = Widen(loaded[r]);
      columns[r] = cells[r] - row * K;
      targets[r] = &sums[r + row][walk.FirstCellSlot()];
    }
    result_gradients.Load(walk.WindowsEndingAt(first + kRows), loaded);
    picks.Load(walk.WindowsEndingAt(first + kRows), cells);
    // Threads whose picks are in the same column of their windows never meet.
#pragma unroll
    for (int column = 0; column < K; ++column) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (columns[r] == column) targets[r][column] += terms[r];
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (i < kRows) gradients.Store(first + i - (K - 1), Narrow<T>(sums[i][walk.slot]));
      sums[i][walk.slot] = i < K - 1 ? sums[i + kRows][walk.slot] : 0;
    }
    __syncthreads();
  }
}

bool Covers(const PoolPlan& plan) {
  const int length = WalkedWindow(plan);
  // At length 5, a tile that loads four channels at once is faster.
  const bool tiled = plan.value_type == DType::kFloat32 && plan.geometry.inner % 4 == 0;
  return plan.kind == PoolPlan::kGradFromOffsets && plan.offset_type == DType::kUInt8 &&
         (length == 7 || (length == 5 && !tiled));
}

void Run(const CallOf<PoolPlan>& call) {
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) <= 4) {
      LaunchWalk<Direction::kBackward>(
          WalkedWindow(call.plan) == 5 ? WalkScatter<T, 5> : WalkScatter<T, 7>, call,
          call.buffers.Input<T>(0), call.buffers.Input<std::uint8_t>(1), call.buffers.Output<T>(0));
    }
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolWalkedGrad{"walk_grad", Run, PoolPlan::kDense, Covers};

}  // namespace tfops::cuda
