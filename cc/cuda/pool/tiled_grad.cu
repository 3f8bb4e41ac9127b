// The gradients of max, stochastic and average pooling on tiles.
#include "cuda/device/special_functions.cuh"
#include "cuda/pool/picks.cuh"
#include "cuda/pool/tiles.cuh"
#include "cuda/window/owned_strip.cuh"
#include "ops/pool.h"

namespace tfops::cuda {
namespace {

template <class T, class Tile, bool kFromOffsets>
__global__ void __launch_bounds__(kBlockThreads, Tile::kBackwardBlocks)
    GradientTiles(const T* dy, const std::uint8_t* offsets, T* dx, bool count_padding,
                  const __grid_constant__ TileGrid grid) {
  using Real = ComputeType<T>;
  constexpr int K = Tile::kLength, S = Tile::kStride, N = Tile::kLanes;
  constexpr int kHeight = Tile::kHeight, kDown = Tile::kStrideDown;
  using Strip = OwnedStrip<T, Tile>;
  constexpr int kAbove = Strip::kAbove, kTaps = Strip::kWindowsAcross, kOwnedRows = Strip::kRows;
  constexpr int kAhead = Tile::kLoadsFirst ? kAbove + Tile::kWindowRows : 0;

  const Strip strip(dx, grid);
  dy = Opaque(dy + strip.place.output_image), offsets = Opaque(offsets + strip.place.output_image);
  // A window outside the output loads as zero; its weight need only be finite.
  const auto weight = [&](const BasicAxis<int>& axis, int window) {
    return Reciprocal(static_cast<Real>(Max(CountedCellsOf<Tile>(axis, window, count_padding), 1)));
  };

  Pack<Real, N> sums[kOwnedRows][S] = {};
  Pack<T, N> all_gradients[kAbove + Tile::kWindowRows][kTaps];
  Pack<std::uint8_t, N> all_cells[kAbove + Tile::kWindowRows][kTaps];
#pragma unroll
  for (int r = -kAbove - kAhead; r < Tile::kWindowRows; ++r) {
    if (const int next = r + kAhead; next < Tile::kWindowRows) {
      strip.LoadWindows(dy, next, all_gradients[kAbove + next]);
      if constexpr (kFromOffsets) strip.LoadWindows(offsets, next, all_cells[kAbove + next]);
    }
    if (r < -kAbove) continue;
    const auto& gradients = all_gradients[kAbove + r];
    const auto& cells = all_cells[kAbove + r];
#pragma unroll
    for (int q = 0; q < S; ++q) {
      auto spread = Repeat<N>(Real{0});  // What an average's row of windows gives to column q.
#pragma unroll
      for (int j = 0; j < kTaps; ++j) {
        const int cell_column = Strip::CellColumn(q, j);
        if (cell_column < 0 || cell_column >= K) continue;
        const auto gradient = Widen(gradients[j]);
        if constexpr (kFromOffsets) {
#pragma unroll
          for (int cell_row = 0; cell_row < kHeight; ++cell_row) {
            const int owned = r * kDown + cell_row;
            if (owned < 0 || owned >= kOwnedRows) continue;
            AddIfPicked(cells[j], cell_row * K + cell_column, gradient, sums[owned][q]);
          }
        } else {
#pragma unroll
          for (int i = 0; i < N; ++i) {
            spread[i] += gradient[i] * weight(grid.columns, strip.WindowColumn(j, i));
          }
        }
      }
      if constexpr (!kFromOffsets) {
        const auto row_weight = Repeat<N>(weight(grid.rows, strip.WindowRow(r)));
#pragma unroll
        for (int owned = Max(r * kDown, 0); owned < Min(r * kDown + kHeight, +kOwnedRows);
             ++owned) {
          sums[owned][q] = sums[owned][q] + spread * row_weight;
        }
      }
    }

    // No later window reaches these rows.
#pragma unroll
    for (int owned = Max(r * kDown, 0); owned < (r + 1) * kDown; ++owned)
      strip.StoreRow(owned, sums[owned]);
  }
  strip.Flush();
}

bool Covers(const PoolPlan& plan) {
  return (plan.kind == PoolPlan::kGradFromOffsets || plan.kind == PoolPlan::kAverageGrad) &&
         plan.offset_type == DType::kUInt8 && TilesCover<Direction::kBackward>(plan);
}

void Run(const CallOf<PoolPlan>& given) {
  const PoolPlan plan = ShapedForTiles(given.plan);
  const CallOf<PoolPlan> call{plan, given.buffers, given.workers, given.stream};
  const bool offsets = call.plan.kind == PoolPlan::kGradFromOffsets;
  WithPoolingTile<Direction::kBackward>(call.plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    const T* const dy = call.buffers.Input<T>(0);
    const auto* const picks = offsets ? call.buffers.Input<std::uint8_t>(1) : nullptr;
    const int64_t windows = plan.geometry.OutputElements();
    LaunchTiles<Tile, Direction::kBackward>(
        offsets ? GradientTiles<T, Tile, true> : GradientTiles<T, Tile, false>, call,
        {{dy, windows}, {picks, windows}}, dy, picks, call.buffers.Output<T>(0),
        call.plan.count_include_pad);
    return true;
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolTiledGrad{"tiled_grad", Run, PoolPlan::kDilated, Covers};

}  // namespace tfops::cuda
