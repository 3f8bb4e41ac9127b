// Stochastic pooling with stride 1, where windows overlap too much to be worked out one by one.
#include "cuda/stochastic/weighted_run.cuh"
#include "cuda/window/column_walk.cuh"

namespace tfops::cuda {
namespace {

struct Pick {
  float weight;
  int cell;
};

// The pick of StochasticPool, from the running sums at the ends of the window's rows. The sums,
// which are times kTotalScale, never fall, so only one row is searched. They are compared by their
// bits, where NaN is the largest.
template <int K>
TFOPS_KERNEL_CODE Pick PickCell(const float* window, const float (&row_ends)[K], float draw) {
  constexpr int kLeastPositive = 1, kLeastNan = 0x7f800001;
  const float share = ShareDrawn<Lanes<float, 1>>(Repeat<1>(draw))[0];
  const int threshold =
      Min(Max(__float_as_int(share * row_ends[K - 1]), +kLeastPositive), +kLeastNan);
  const auto falls_short = [&](float sum) { return __float_as_int(sum) < threshold; };
  int row = 0, column = 0;
  float running = 0;
#pragma unroll
  for (int i = 0; i < K - 1; ++i) {
    if (falls_short(row_ends[i])) running = row_ends[i], row = i + 1;
  }
  const float* const weights = window + row * kSlots;
#pragma unroll
  for (int j = 0; j < K - 1; ++j) {
    running = fmaf(weights[j], kTotalScale, running);
    if (falls_short(running)) column = j + 1;
  }
  const Pick pick{weights[column], row * K + column};
  return falls_short(row_ends[K - 1]) ? Pick{0, kNoCell} : pick;
}

template <class T, int K>
__global__ void __launch_bounds__(kMostWalkers, 2)
    WalkPicks(const T* x, const float* draws, T* y, std::uint8_t* offsets,
              const __grid_constant__ WalkGrid grid) {
  const ColumnWalk<K, Direction::kForward> walk(grid);
  constexpr int kRows = walk.kRows, kHeld = K - 1 + kRows;
  __shared__ float weights[kHeld][kSlots];
  const auto inputs = walk.InInput(x);
  const auto chances = walk.InResult(draws);
  const auto values = walk.Written(y);
  const auto cells = walk.Written(offsets);
  T above[K - 1], loaded[kRows];
  inputs.Load(walk.FirstWindowsEnd() - (K - 1), above);
  inputs.Load(walk.FirstWindowsEnd(), loaded);
  ClearSlots(weights);
#pragma unroll
  for (int i = 0; i < K - 1; ++i) weights[kRows + i][walk.slot] = WeightOfCell(above[i]);

  for (int first = walk.FirstWindowsEnd(); first < walk.stop; first += kRows) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      weights[i][walk.slot] =
          i < K - 1 ? weights[i + kRows][walk.slot] : WeightOfCell(loaded[i - (K - 1)]);
    }
    float drawn[kRows];
    chances.Load(walk.WindowsEndingAt(first), drawn);
    inputs.Load(first + kRows, loaded);
    __syncthreads();
    const float* const corner = &weights[0][walk.FirstCellSlot()];
    // Row by row, so that each cell is read once and no registers spill.
    float row_ends[kRows][K];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const float* const row = corner + i * kSlots;
#pragma unroll
      for (int r = Max(i - (K - 1), 0); r <= Min(i, kRows - 1); ++r) {
        float running = fmaf(row[0], kTotalScale, r == i ? 0 : row_ends[r][i - r - 1]);
#pragma unroll
        for (int j = 1; j < K; ++j) running = fmaf(row[j], kTotalScale, running);
        row_ends[r][i - r] = running;
      }
      if (const int r = i - (K - 1); r >= 0) {
        const Pick pick = PickCell(corner + r * kSlots, row_ends[r], drawn[r]);
        values.Store(walk.WindowsEndingAt(first + r), Narrow<T>(pick.weight));
        cells.Store(walk.WindowsEndingAt(first + r), static_cast<std::uint8_t>(pick.cell));
      }
    }
    __syncthreads();
  }
}

// The totals and means of a column's windows, a step of the walk at a time.
template <class T, int K, Direction kDirection>
class WalkedWindows {
  using Walk = ColumnWalk<K, kDirection>;
  static constexpr int kRows = Walk::kRows;

 public:
  TFOPS_KERNEL_CODE WalkedWindows(const Walk& walk, const T* x, float (*weights)[kSlots])
      : walk_(walk), inputs_(walk.InInput(x)), weights_(weights) {
    inputs_.Load(walk.start, loaded_);
  }

  // Shares the weights of the step that starts on row `first`, and gives this column's in `own`.
  TFOPS_KERNEL_CODE void Step(int first, float* own) {
    CarryOver<K - 1>(runs_);
#pragma unroll
    for (int r = 0; r < kRows; ++r) weights_[r][walk_.slot] = own[r] = WeightOfCell(loaded_[r]);
    inputs_.Load(first + kRows, loaded_);
    __syncthreads();
  }

  // The window that ends on row `r` of the step. The rows must be asked for in order.
  TFOPS_KERNEL_CODE WeightedRun EndingAt(int r) {
    runs_[K - 1 + r] = JoinCells<K>(&weights_[r][walk_.FirstCellSlot()]);
    return JoinRuns<K>(runs_ + r);
  }

 private:
  const Walk& walk_;
  const Column<const T> inputs_;
  float (*const weights_)[kSlots];
  T loaded_[kRows];
  WeightedRun runs_[K - 1 + kRows];
};

template <class T, int K>
__global__ void __launch_bounds__(kMostWalkers, 2)
    WalkMeans(const T* x, T* y, const __grid_constant__ WalkGrid grid) {
  const ColumnWalk<K, Direction::kForward> walk(grid);
  constexpr int kRows = walk.kRows;
  __shared__ float weights[kRows][kSlots];
  const auto means = walk.Written(y);
  WalkedWindows<T, K, Direction::kForward> windows(walk, x, weights);
  ClearSlots(weights);

  for (int first = walk.start; first < walk.stop; first += kRows) {
    float own[kRows];
    windows.Step(first, own);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      means.Store(walk.WindowsEndingAt(first + r), Narrow<T>(windows.EndingAt(r).mean));
    }
    __syncthreads();
  }
}

template <int K>
TFOPS_KERNEL_CODE float SumOf(const float* terms) {
  float sum = terms[0];
#pragma unroll
  for (int i = 1; i < K; ++i) sum += terms[i];
  return sum;
}

// A cell's gradient is 2 x sum(slope) - sum(slope mean) over its windows. Both are summed down,
// and then across.
template <class T, int K>
__global__ void __launch_bounds__(kMostWalkers, K == 3 ? 2 : 1)
    WalkGradients(const T* dy, const T* x, T* dx, const __grid_constant__ WalkGrid grid) {
  const ColumnWalk<K, Direction::kBackward> walk(grid);
  constexpr int kRows = walk.kRows, kHeld = K - 1 + kRows;
  __shared__ float shared[3 * kRows][kSlots];
  const auto slope_sums = shared + kRows, product_sums = shared + 2 * kRows;
  const auto result_gradients = walk.InResult(dy);
  const auto gradients = walk.Written(dx);
  WalkedWindows<T, K, Direction::kBackward> windows(walk, x, shared);
  T loaded_dy[kRows];
  result_gradients.Load(walk.WindowsEndingAt(walk.start), loaded_dy);
  ClearSlots(shared);

  float own[kHeld] = {}, slopes[kHeld] = {}, products[kHeld] = {};
  for (int first = walk.start; first < walk.stop; first += kRows) {
    windows.Step(first, own + K - 1);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const WeightedRun window = windows.EndingAt(r);
      const float slope = Widen(loaded_dy[r]) * (InverseTotal(window.total) * kTotalScale);
      // A window outside the result has no gradient, but a NaN among its cells would still spread.
      const bool real = InRange(walk.WindowsEndingAt(first + r), result_gradients.rows);
      slopes[K - 1 + r] = real ? slope : 0;
      products[K - 1 + r] = real ? slope * window.mean : 0;
      slope_sums[r][walk.slot] = SumOf<K>(slopes + r);
      product_sums[r][walk.slot] = SumOf<K>(products + r);
    }
    result_gradients.Load(walk.WindowsEndingAt(first + kRows), loaded_dy);
    __syncthreads();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float half = own[r] * SumOf<K>(&slope_sums[r][walk.FirstWindowSlot()]);
      const float gradient = half + (half - SumOf<K>(&product_sums[r][walk.FirstWindowSlot()]));
      gradients.Store(first + r - (K - 1), Narrow<T>(own[r] > 0 ? gradient : 0));
    }
    CarryOver<K - 1>(own), CarryOver<K - 1>(slopes), CarryOver<K - 1>(products);
  }
}

template <class T, int K>
void LaunchOfLength(const CallOf<StochasticPlan>& call) {
  const T* const first = call.buffers.Input<T>(0);
  T* const result = call.buffers.Output<T>(0);
  if (call.plan.kind == StochasticPlan::kTraining) {
    LaunchWalk<Direction::kForward>(WalkPicks<T, K>, call, first, call.buffers.Input<float>(1),
                                    result, call.buffers.Output<std::uint8_t>(1));
  } else if (call.plan.kind == StochasticPlan::kInference) {
    LaunchWalk<Direction::kForward>(WalkMeans<T, K>, call, first, result);
  } else {
    LaunchWalk<Direction::kBackward>(WalkGradients<T, K>, call, first, call.buffers.Input<T>(1),
                                     result);
  }
}

bool Covers(const StochasticPlan& plan) {
  const int length = WalkedWindow(plan);
  return plan.HasByteOffsets() && (length == 3 || length == 5 || length == 7);
}

void Run(const CallOf<StochasticPlan>& call) {
  const int length = WalkedWindow(call.plan);
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) <= 4) {
      (length == 3   ? LaunchOfLength<T, 3>
       : length == 5 ? LaunchOfLength<T, 5>
                     : LaunchOfLength<T, 7>)(call);
    }
  });
}

}  // namespace

extern const Kernel<StochasticPlan> kStochasticWalk{"walk", Run, TFOPS_DENSE_WINDOW, Covers};

}  // namespace tfops::cuda
