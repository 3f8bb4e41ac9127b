// Tiles that hold every cell of their windows in registers, for ops that cannot share work between
// windows. The gradient of a reduction takes one pass: it works out again every window over its
// cells, which costs less than keeping their terms in memory.
#pragma once

#include "cuda/window/owned_strip.cuh"
#include "cuda/window/site.cuh"
#include "window/reduction.h"

namespace tfops::cuda {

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
template <class T, class Tile, int N = Tile::kLanes>
struct ResultWindow : LoadedWindow<T, N, Tile::kLength, Tile::kLength> {
  using Real = Pack<ComputeType<T>, N>;
  using Block = BlockOfTiles<Tile, Direction::kForward>;
  const typename Block::template OutputOf<T>& values;
  const typename Block::template OutputOf<std::uint8_t>& cells;
  bool real;
  int target;  // Within its image.

  TFOPS_KERNEL_CODE Real Load(const float* image) const {
    if (!Tile::kRagged) return LoadPackIf<N>(real, image + target, 0.0f);
    return Generate<N>([&](int i) {
      return LoadPackIf<1>(real & values.HasLane(i), image + target + i, 0.0f)[0];
    });
  }
  TFOPS_KERNEL_CODE void Store(T*, const Real& result) const {
    values.StoreIf(real, target, Narrow<T>(result));
  }
  TFOPS_KERNEL_CODE void StoreCells(std::uint8_t*, const Pack<int, N>& picks) const {
    cells.StoreIf(real, target,
                  Generate<N>([&](int i) { return static_cast<std::uint8_t>(picks[i]); }));
  }
};

// Longer strips work out fewer windows twice, but their taps must fit the registers. Along a row, a
// rule with little arithmetic gains more from short strips, since more of those run at once.
enum class Arithmetic { kLittle, kMuch };

template <class T, int K, int S, int N, bool kAlongRow, int kPad, bool kRagged, bool kShort>
struct LoadedTile : Tile<T, K, S, N, kAlongRow, kPad, kRagged> {
  static constexpr int kWindowRows = S == 1 ? 7 : K == 3 && S == 2 && !kShort ? 4 : 2;
  static constexpr int kBackwardBlocks = kShort ? 3 : 2;
};

// Returns visit(TypeTag<T>{}, LoadedTile{}), or false if none suits. With stride 1, only a small,
// wide tile is offered.
template <Arithmetic kArithmetic, class F>
bool WithLoadedTile(const WindowPlan& plan, F&& visit) {
  return WithTile(plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Widest = decltype(tile);
    constexpr int K = Widest::kLength, S = Widest::kStride;
    if constexpr (sizeof(T) <= 4 && (S > 1 || (K <= 3 && Widest::kLanes > 1))) {
      // Each channel needs registers for its own taps, while a row's lanes share theirs.
      constexpr int N = Widest::kAlongRow ? Widest::kLanes : Min(Widest::kLanes, K <= 3 ? 2 : 1);
      constexpr bool kShort = kArithmetic == Arithmetic::kLittle && Widest::kAlongRow && K == 3;
      return visit(
          tag, LoadedTile<T, K, S, N, Widest::kAlongRow, Widest::kPad, Widest::kRagged, kShort>{});
    } else {
      return false;
    }
  });
}

// Calls visit(site, its place) for each window of this thread's tile. `offsets` may be null.
template <class Tile, bool kOffsets, class T, class F>
TFOPS_KERNEL_CODE void ForEachLoadedWindow(const T* x, T* y, std::uint8_t* offsets,
                                           const TileGrid& grid, F&& visit) {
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
    const ResultWindow<T, Tile> window{
        {{}, cells + r * S, 0},
        values,
        picks,
        block.works && place.row + r < grid.rows.output,
        ((place.row + r) * grid.columns.output + place.column) * inner};
    visit(window, place);
  }
  values.Flush();
  if constexpr (kOffsets) picks.Flush();
}

template <class T, class Tile, class Rule>
__global__ void __launch_bounds__(kBlockThreads, 4)
    ReductionTiles(const T* x, T* y, const __grid_constant__ TileGrid grid) {
  ForEachLoadedWindow<Tile, false>(x, y, nullptr, grid, [&](const auto& window, const TilePlace&) {
    window.Store(y, Rule{}.Value(window, x));
  });
}

// Stores a strip's gradient, and returns whether it holds a NaN.
template <class Rule, class T, class Tile>
TFOPS_KERNEL_CODE bool StoreGradient(const OwnedStrip<T, Tile>& strip, const T* dy, const T* x,
                                     const TileGrid& grid) {
  using Strip = OwnedStrip<T, Tile>;
  constexpr int K = Tile::kLength, S = Tile::kStride, N = Tile::kLanes;
  constexpr int kAbove = Strip::kAbove, kAcross = Strip::kWindowsAcross;
  constexpr int kInputRows = (kAbove + Tile::kWindowRows - 1) * S + K;
  constexpr int kColumns = (kAcross - 1) * S + K;
  constexpr int kLead = Strip::kLeft * S + Strip::kShift;  // Columns before the owned ones.
  using Window = LoadedWindow<T, N, K, kColumns>;
  constexpr Rule rule{};
  bool has_nan = false;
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
      const auto terms =
          rule.Terms(Window{{}, cells + (kAbove + r) * S, j * S}, x, Widen(gradients[j]));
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
        sum =
            Window::Select(real, sum + rule.template Share<Window>(terms, value_at(owned, q)), sum);
      }
    }

    // No later window reaches these rows.
#pragma unroll
    for (int owned = Max(r * S, 0); owned < (r + 1) * S; ++owned) {
#pragma unroll
      for (int q = 0; q < S; ++q) {
        sums[owned][q] =
            Window::Select(rule.template Passes<Window>(value_at(owned, q)), sums[owned][q], zero);
        has_nan |= Window::Any(sums[owned][q] != sums[owned][q]);
      }
      strip.StoreRow(owned, sums[owned]);
    }
  }
  return has_nan;
}

// Out of line, or the first try would hold on to its addresses for this one.
template <class T, class Tile, class Rule>
__device__ __noinline__ void StoreGradientAgain(const T* dy, const T* x, T* dx,
                                                const TileGrid& grid) {
  StoreGradient<Rule>(OwnedStrip<T, Tile>(dx, grid), dy, x, grid);
}

// `QuickRule` gives NaN where it is not exact, and such a strip is done again.
template <class T, class Tile, class Rule, class QuickRule>
__global__ void __launch_bounds__(kBlockThreads, Tile::kBackwardBlocks)
    ReductionGradTiles(const T* dy, const T* x, T* dx, const __grid_constant__ TileGrid grid) {
  const OwnedStrip<T, Tile> strip(dx, grid);
  const bool has_nan = StoreGradient<QuickRule>(strip, dy, x, grid);
  if constexpr (!std::is_same_v<Rule, QuickRule>) {
    if (has_nan) StoreGradientAgain<T, Tile, Rule>(dy, x, dx, grid);
  }
  strip.Flush();
}

// With stride 1 the gradient would work out too many windows twice.
template <Arithmetic kArithmetic>
bool ReductionTilesCover(const WindowPlan& plan, bool gradient) {
  return WithLoadedTile<kArithmetic>(plan, [&](auto, auto tile) {
    using Tile = decltype(tile);
    return gradient ? Tile::kStride > 1 && TileCounts<Tile, Direction::kBackward>(plan.geometry).fit
                    : TileCounts<Tile, Direction::kForward>(plan.geometry).fit;
  });
}

template <Arithmetic kArithmetic, class Rule, class QuickRule = Rule, class P>
void LaunchReductionTiles(const CallOf<P>& call, bool gradient) {
  const Buffers& buffers = call.buffers;
  WithLoadedTile<kArithmetic>(call.plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    const T* const x = buffers.Input<T>(gradient);
    T* const result = buffers.Output<T>(0);
    const Streamed cells(x, call.plan.geometry.InputElements());
    if (!gradient) {
      LaunchTiles<Tile, Direction::kForward>(ReductionTiles<T, Tile, Rule>, call, {cells}, x,
                                             result);
    } else if constexpr (Tile::kStride > 1) {
      const T* const dy = buffers.Input<T>(0);
      LaunchTiles<Tile, Direction::kBackward>(ReductionGradTiles<T, Tile, Rule, QuickRule>, call,
                                              {cells, {dy, call.plan.geometry.OutputElements()}},
                                              dy, x, result);
    }
    return true;
  });
}

}  // namespace tfops::cuda
