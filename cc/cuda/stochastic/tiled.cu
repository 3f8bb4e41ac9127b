// Stochastic pooling on tiles, and the gradient of its inference in one pass. That works out again
// every window over its cells, which costs less than keeping their sums in memory.
#include "cuda/window/owned_strip.cuh"
#include "cuda/window/site.cuh"
#include "ops/stochastic.h"

namespace tfops::cuda {
namespace {

// A site whose taps are already in registers: K x K of them, from `column` of `rows` on.
template <class T, int N, int K, int kColumns>
struct LoadedWindow : Lanes<ComputeType<T>, N> {
  using Real = Pack<ComputeType<T>, N>;
  static constexpr bool kLongSums = false;
  const Pack<T, N> (*rows)[kColumns];
  int column;

  struct Tap {
    Real value;
    int cell;
    TFOPS_KERNEL_CODE Real Load(const T*, ComputeType<T> /*fill*/) const { return value; }
  };

  template <class F>
  TFOPS_KERNEL_CODE void ForEachTap(F&& visit) const {
#pragma unroll
    for (int cell = 0; cell < K * K; ++cell)
      visit(Tap{Widen(rows[cell / K][column + cell % K]), cell});
  }
};

// A loaded window with its place in the result.
template <class T, int N, int K, bool kMayStage>
struct ResultWindow : LoadedWindow<T, N, K, K> {
  using Real = Pack<ComputeType<T>, N>;
  const BlockOutput<T, kMayStage>& values;
  const BlockOutput<std::uint8_t, kMayStage>& cells;
  bool real;
  int target;  // Within its image.

  TFOPS_KERNEL_CODE Real Load(const float* image) const {
    return LoadPackIf<N>(real, image + target, 0.0f);
  }
  TFOPS_KERNEL_CODE void Store(T*, const Real& result) const {
    values.StoreIf(real, target, Narrow<T>(result));
  }
  TFOPS_KERNEL_CODE void StoreCells(std::uint8_t*, const Pack<int, N>& picks) const {
    cells.StoreIf(real, target,
                  Generate<N>([&](int i) { return static_cast<std::uint8_t>(picks[i]); }));
  }
};

// Longer strips work out fewer windows twice, but their taps must fit the registers.
template <class T, int K, int S, int N, bool kAlongRow, int kPad>
struct StochasticTile : Tile<T, K, S, N, kAlongRow, kPad> {
  static constexpr int kWindowRows = S == 1 ? 7 : K == 3 && S == 2 ? 4 : 2;
};

template <class T, class Tile, bool kTraining>
__global__ void __launch_bounds__(kBlockThreads, kTraining ? 3 : 4)
    StochasticTiles(const T* x, const float* draws, T* y, std::uint8_t* offsets,
                    const __grid_constant__ TileGrid grid) {
  constexpr int K = Tile::kLength, S = Tile::kStride;
  constexpr int kInputRows = (Tile::kWindowRows - 1) * S + K;
  const BlockOfTiles<Tile, Direction::kForward> block(grid);
  const auto values = block.Output(y, grid);
  const auto picks = block.Output(offsets, grid, grid.staged_bytes);
  const TilePlace& place = block.own;
  const int top = place.row * S - grid.rows.before;
  const int left = place.column * S - (Tile::kAlongRow ? 0 : grid.columns.before);
  const int inner = Tile::kAlongRow ? 1 : grid.inner;
  x = Opaque(x + place.input_image);

  Pack<T, Tile::kLanes> cells[kInputRows][K];
#pragma unroll
  for (int i = 0; i < kInputRows; ++i) {
    LoadTaps<Tile, K, S, Tile::kPad>(x, top + i, left, grid.rows.input, grid.columns.input, inner,
                                     {}, cells[i]);
  }
#pragma unroll
  for (int r = 0; r < Tile::kWindowRows; ++r) {
    const ResultWindow<T, Tile::kLanes, K, decltype(block)::kMayStage> window{
        {{}, cells + r * S, 0},
        values,
        picks,
        block.works && place.row + r < grid.rows.output,
        ((place.row + r) * grid.columns.output + place.column) * inner};
    if constexpr (kTraining) {
      StochasticPool<T, std::uint8_t>{{}, x, draws + place.output_image, y, offsets}(window);
    } else {
      StochasticPoolInference<T>{{}, x, y}(window);
    }
  }
  values.Flush();
  if constexpr (kTraining) picks.Flush();
}

template <class T, class Tile>
__global__ void __launch_bounds__(kBlockThreads, 2)
    InferenceGradientTiles(const T* dy, const T* x, T* dx, const __grid_constant__ TileGrid grid) {
  using Strip = OwnedStrip<T, Tile>;
  constexpr int K = Tile::kLength, S = Tile::kStride, N = Tile::kLanes;
  constexpr int kAbove = Strip::kAbove, kAcross = Strip::kWindowsAcross;
  constexpr int kInputRows = (kAbove + Tile::kWindowRows - 1) * S + K;
  constexpr int kColumns = (kAcross - 1) * S + K;
  constexpr int kLead = Strip::kLeft * S + Strip::kShift;  // Columns before the owned ones.
  using Window = LoadedWindow<T, N, K, kColumns>;
  const Strip strip(dx, grid);
  dy = Opaque(dy + strip.place.output_image), x = Opaque(x + strip.place.input_image);

  Pack<T, N> cells[kInputRows][kColumns];
#pragma unroll
  for (int i = 0; i < kInputRows; ++i) {
    LoadTaps<Tile, kColumns, S, kLead>(x, strip.top - kAbove * S + i, strip.left, grid.rows.input,
                                       grid.columns.input, strip.inner, {}, cells[i]);
  }
  const auto value_at = [&](int owned, int q) {
    return Widen(cells[kAbove * S + owned][kLead + q]);
  };
  const auto zero = Window::Splat(0);
  typename Window::Real sums[Strip::kRows][S] = {};
#pragma unroll
  for (int r = -kAbove; r < Tile::kWindowRows; ++r) {
    Pack<T, N> gradients[kAcross];
    strip.LoadWindows(dy, r, gradients);
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      const Expectation<Window> window(Window{{}, cells + (kAbove + r) * S, j * S}, x);
      const auto slope = Widen(gradients[j]) * window.inverse_total;
      // A window outside the result has no gradient, but a NaN among its cells would still spread.
      const auto real = Generate<N>([&](int i) {
        return InRange(strip.place.row + r, grid.rows.output) &&
               InRange(strip.WindowColumn(j, i), grid.columns.output);
      });
#pragma unroll
      for (int cell = 0; cell < K * S; ++cell) {
        const int owned = r * S + cell / S, q = cell % S;
        if (!InRange(owned, Strip::kRows) || !InRange(Strip::CellColumn(q, j), K)) continue;
        auto& sum = sums[owned][q];
        sum = Window::Select(
            real, sum + GradientShare<Window>(slope, window.mean, value_at(owned, q)), sum);
      }
    }

    // No later window reaches these rows.
#pragma unroll
    for (int owned = Max(r * S, 0); owned < (r + 1) * S; ++owned) {
#pragma unroll
      for (int q = 0; q < S; ++q) {
        sums[owned][q] = Window::Select(value_at(owned, q) > zero, sums[owned][q], zero);
      }
      strip.StoreRow(owned, sums[owned]);
    }
  }
  strip.Flush();
}

// Returns visit(TypeTag<T>{}, Tile{}), or false if no tile suits.
template <class F>
bool WithStochasticTile(const StochasticPlan& plan, F&& visit) {
  return WithTile(plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Widest = decltype(tile);
    constexpr int K = Widest::kLength, S = Widest::kStride;
    // With stride 1, only inference on a small, wide tile is faster than a walk.
    if constexpr (sizeof(T) <= 4 && (S > 1 || (K <= 3 && Widest::kLanes > 1))) {
      // Each channel needs registers for its own taps, while a row's lanes share theirs.
      constexpr int N = Widest::kAlongRow ? Widest::kLanes : Min(Widest::kLanes, K <= 3 ? 2 : 1);
      return (S > 1 || plan.kind == StochasticPlan::kInference) &&
             visit(tag, StochasticTile<T, K, S, N, Widest::kAlongRow, Widest::kPad>{});
    } else {
      return false;
    }
  });
}

bool Covers(const StochasticPlan& plan) {
  return plan.HasByteOffsets() && WithStochasticTile(plan, [&](auto, auto tile) {
           return plan.kind == StochasticPlan::kInferenceGrad
                      ? TileCounts<decltype(tile), Direction::kBackward>(plan.geometry).fit
                      : TileCounts<decltype(tile), Direction::kForward>(plan.geometry).fit;
         });
}

void Run(const CallOf<StochasticPlan>& call) {
  WithStochasticTile(call.plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    const T* const first = call.buffers.Input<T>(0);
    T* const result = call.buffers.Output<T>(0);
    const auto launch_forward = [&](auto kernel) {
      LaunchTiles<Tile, Direction::kForward>(kernel, call, first, call.buffers.Input<float>(1),
                                             result, call.buffers.Output<std::uint8_t>(1));
    };
    if (call.plan.kind == StochasticPlan::kInference)
      launch_forward(StochasticTiles<T, Tile, false>);
    if constexpr (Tile::kStride > 1) {
      if (call.plan.kind == StochasticPlan::kTraining)
        launch_forward(StochasticTiles<T, Tile, true>);
      if (call.plan.kind == StochasticPlan::kInferenceGrad) {
        LaunchTiles<Tile, Direction::kBackward>(InferenceGradientTiles<T, Tile>, call, first,
                                                call.buffers.Input<T>(1), result);
      }
    }
    return true;
  });
}

}  // namespace

extern const Kernel<StochasticPlan> kStochasticTiled{"tiled", Run, TFOPS_DENSE_WINDOW, Covers};

}  // namespace tfops::cuda
