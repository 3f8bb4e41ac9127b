// The tiles of max and average pooling.
#pragma once

#include <algorithm>
#include <utility>

#include "cuda/window/tile.cuh"
#include "ops/pool.h"

namespace tfops::cuda {

// For 16-bit channels that make a part of a whole pack. On an H100, the gradient of max 3/1 takes
// 1.3 times the floor with four lanes, 1.7 with two, and 2.7 in the other kernels.
template <int N, class F>
bool WithNarrowTile(const WindowPlan& plan, F&& visit) {
  const Geometry& geometry = plan.geometry;
  if (!plan.aligned || geometry.inner % (2 * N) != N || !ImageFitsInt(geometry)) return false;
  bool found = false;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) == 2) {
      const Square window = geometry.SquareWindow();
      found = window.Is(1, 2)   ? visit(tag, Tile<T, 1, 2, N>{})
              : window.Is(2, 1) ? visit(tag, Tile<T, 2, 1, N>{})
              : window.Is(2, 2) ? visit(tag, Tile<T, 2, 2, N>{})
              : window.Is(3, 2) ? visit(tag, Tile<T, 3, 2, N>{})
                                : window.Is(3, 1) && visit(tag, Tile<T, 3, 1, N>{});
    }
  });
  return found;
}

template <class T, int kLength, int kStride, class F>
bool WithFlatTile(const WindowPlan& plan, F&& visit) {
  const Geometry& geometry = plan.geometry;
  const Axis& row = geometry.axes[2];
  return geometry.IsDense() && geometry.axes[0].IsAbsent() && geometry.axes[1].IsIdle() &&
         row.length == kLength && row.stride == kStride &&
         WithWidestTile<T, kLength, kStride>(
             plan, [&](auto tile) { return visit(FlatTile<decltype(tile)>{}); });
}

// Like WithTile, with those that only these poolings have too.
template <class F>
bool WithAnyTile(const WindowPlan& plan, F&& visit) {
  if (WithNarrowTile<4>(plan, visit) || WithNarrowTile<2>(plan, visit) || WithTile(plan, visit)) {
    return true;
  }
  if (!ImageFitsInt(plan.geometry)) return false;
  bool found = false;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (constexpr int kChannels = 16 / sizeof(T); kChannels >= 4) {
      const auto divides = [&](int lanes) {
        return plan.aligned && plan.geometry.inner % lanes == 0;
      };
      constexpr int kPerWord = 4 / sizeof(T);
      if (plan.geometry.SquareWindow(Spacing::kDilated).Is(3, 1)) {
        found = divides(kChannels)  ? visit(tag, DilatedTile<T, kChannels>{})
                : divides(kPerWord) ? visit(tag, DilatedTile<T, kPerWord>{})
                                    : visit(tag, DilatedTile<T, 1>{});
      } else {
        const auto typed = [&](auto tile) { return visit(tag, tile); };
        found = WithTileOfWindow<T, 1, 2>(plan, typed) || WithTileOfWindow<T, 2, 1>(plan, typed) ||
                WithFlatTile<T, 2, 2>(plan, typed) || WithFlatTile<T, 3, 2>(plan, typed) ||
                WithFlatTile<T, 3, 1>(plan, typed) || WithFlatTile<T, 3, 3>(plan, typed) ||
                WithFlatTile<T, 4, 4>(plan, typed);
      }
    }
  });
  return found;
}

template <class P>
P ShapedForTiles(P plan) {
  Geometry& geometry = plan.geometry;
  Axis& row = geometry.axes[2];
  // Sequences become the rows of one image.
  if (geometry.IsOneRow()) {
    const int64_t sequences = std::exchange(geometry.outer, 1);
    geometry.axes[1] = {sequences, sequences};
  }
  // At an even rate, the even and the odd columns never meet, so they can be taken for channels.
  const auto sizes = {&row.input, &row.output, &row.before, &row.after, &row.dilation};
  if (row.stride == 1 && geometry.inner % 2 &&
      std::all_of(sizes.begin(), sizes.end(), [](const int64_t* size) { return *size % 2 == 0; })) {
    for (int64_t* size : sizes) *size /= 2;
    geometry.inner *= 2;
  }
  return plan;
}

// A tile of one lane is short of time for its loads. Against the other kernels on an H100:
//   3/1, 16 bits                           2.9 against 2.3
//   5/1, float32                           2.2 against 2.0
//   3/2, 16 bits, backward                 1.9 against 1.8
//   3/2, 16 bits, forward                  1.5 against 1.7
//   1/2, float32, backward                 1.5 against 1.1
//   1-D 4/4, 16 bits, forward              1.2 against 1.4
//   1-D 4/4, 16 bits, backward             3.0 against 1.4
//   1-D 2/2, 16 bits, forward              1.6 against 1.3
template <class T, class Tile, Direction kDirection>
constexpr bool PoolingUses() {
  constexpr bool kForward = kDirection == Direction::kForward,
                 kFlat = Tile::kHeight < Tile::kLength;
  constexpr int K = Tile::kLength, S = Tile::kStride;
  if (Tile::kDilated) return true;
  // The gradient of max 2/2 in 1-D on whole packs of channels: 1.4 against 1.1.
  if (Tile::kLanes > 1) return kForward || !kFlat || K > S || Tile::kAlongRow;
  if (kFlat) return kForward && S > 1 && K > 2;
  return (kForward && S > 1) || (sizeof(T) > 2 && K > 1 && (S > 1 || K <= 3));
}

// Each comment has a call's time over the floor on an H100, with the tile and without.
template <class T, class Tile, Direction kDirection>
bool IsSlowerThanBoxes(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  const bool average = plan.kind == PoolPlan::kAverage || plan.kind == PoolPlan::kAverageGrad;
  constexpr bool kBackward = kDirection == Direction::kBackward, kFloat = sizeof(T) == 4;
  if (sizeof(T) > 4 || Tile::kDilated || !plan.aligned) return false;
  if (Tile::kStride == 1) {
    // The gradient of avg 3/1 on odd rows of float32: 1.26 and 1.08.
    if (average && kFloat && geometry.inner == 1 && Tile::kLanes == 1 && Tile::kHeight == 3)
      return true;
    // A strip that is half empty. On 8x8 in 16 bits, avg 3/1 with channels first: 1.76 and 1.20.
    // The gradient of max 5/1 with channels last: 3.67 and 2.53.
    const int64_t rows = TargetSize<kDirection>(geometry.axes[1]);
    return !Tile::kLight &&
           5 * rows < 3 * CeilDiv<int64_t>(rows, Tile::kWindowRows) * Tile::kWindowRows &&
           (average ? !kFloat && Tile::kLanes >= 4
                    : kBackward && Tile::kLength == 5 && !Tile::kAlongRow);
  }
  // A gradient's stores split sectors. In float32, 3/2 on rows of 28: 1.31 and 1.12. On 12
  // channels, 2/2: 1.47 and 1.11.
  if (Tile::kAlongRow) {
    return kBackward && (kFloat || Tile::kLength == 2) && geometry.axes[2].input * sizeof(T) % 32;
  }
  return kBackward && kFloat && geometry.inner > 1 && geometry.inner % 8 &&
         (Tile::kLength == 2 || geometry.inner < 16);
}

// Returns visit(TypeTag<T>{}, Tile{}), or false if no tile is the fastest for the plan.
template <Direction kDirection, class F>
bool WithPoolingTile(const PoolPlan& plan, F&& visit) {
  return WithAnyTile(plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    if constexpr (PoolingUses<T, Tile, kDirection>()) {
      return !IsSlowerThanBoxes<T, Tile, kDirection>(plan) &&
             TileCounts<Tile, kDirection>(plan.geometry).fit && visit(tag, tile);
    } else {
      return false;
    }
  });
}

template <Direction kDirection>
bool TilesCover(const PoolPlan& plan) {
  return WithPoolingTile<kDirection>(ShapedForTiles(plan), [](auto, auto) { return true; });
}

}  // namespace tfops::cuda
