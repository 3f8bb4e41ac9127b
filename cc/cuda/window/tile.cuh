// Tiles for the common windows in 1-D and 2-D. A thread moves down a strip of rows with several
// lanes, and keeps in registers what neighbouring windows share.
#pragma once

#include "cuda/device/lookahead.cuh"
#include "cuda/device/staging.cuh"
#include "window/spacing.h"

namespace tfops::cuda {

struct TileTuning {
  // Rows of windows to a thread. More rows share more loads and arithmetic, but take registers.
  int window_rows;
  // The blocks that a multiprocessor must hold, which sets the registers that a thread may use.
  // Given 0, the compiler saves registers by waiting for each load before it starts the next.
  int forward_blocks, backward_blocks;
  // Without lookahead, the others are at the speed of memory, or short of time for its
  // instructions.
  bool forward_ahead, backward_ahead;
};

// By how the windows overlap, and by the lanes. Beside each is a maximum, and its time over the
// floor on an H100, forward and backward. Its offsets alone add 0.05 to 0.25.
// clang-format off
inline constexpr TileTuning kTileTunings[3][3] = {
    {{4, 3, 2, true, true},     // Sliding, light:          3/1, float32, channels last    1.12  1.14
     {7, 0, 0, true, true},     //          heavy:          3/1, bfloat16, channels first  1.26  1.27
     {7, 0, 0, false, false}},  //          one lane:       3/1, float32, odd rows         1.42  1.55
    {{2, 2, 2, false, true},    // Overlapping, light:      3/2, bfloat16, channels last   1.06  1.11
     {4, 1, 0, false, true},    //              heavy:      5/3, float32, channels last    1.21  1.09
     {4, 0, 0, false, true}},   //              one lane:   3/2, float32, odd rows         1.05  1.07
    {{2, 2, 2, false, true},    // Disjoint, light:         2/2, bfloat16, channels last   1.04  1.12
     {2, 1, 0, false, true},    //           heavy:         stochastic pooling alone
     {2, 0, 0, false, true}},   //           one lane:      2/2, float32, odd rows         1.05  1.07
};
// clang-format on

// The lanes are `N` channels or, with `kAlongRow`, `N` adjacent windows of a row. Wide loads along
// a row need its padding as a constant, `kPad`; otherwise any padding will do. With `kRagged`, only
// the input's rows are whole packs, so the windows move one by one.
template <class T, int kLengthValue, int kStrideValue, int N, bool kAlongRowValue = false,
          int kPadValue = 0, bool kRaggedValue = false>
struct Tile {
  static constexpr int kLength = kLengthValue;
  static constexpr int kStride = kStrideValue;
  static constexpr int kHeight = kLength, kStrideDown = kStride;
  static constexpr int kLanes = N;
  static constexpr bool kAlongRow = kAlongRowValue;
  static constexpr int kPad = kPadValue;
  static constexpr bool kRagged = kRaggedValue;
  static constexpr bool kDilated = false;
  // Wide loads of a small window wait on memory, and not on arithmetic.
  static constexpr bool kLight =
      N * sizeof(T) > 4 && kLength <= 3 && !(kStride == 1 && kAlongRow && sizeof(T) == 2);
  static constexpr int kOverlap = kStride == 1 ? 0 : kLength > kStride ? 1 : 2;
  static constexpr TileTuning kTuning = kTileTunings[kOverlap][N == 1 ? 2 : !kLight];
  static constexpr int kWindowRows = kTuning.window_rows;
  static constexpr int kForwardBlocks = kTuning.forward_blocks,
                       kBackwardBlocks = kTuning.backward_blocks;
  template <Direction kDirection>
  static constexpr bool kLooksAhead =
      kDirection == Direction::kForward ? kTuning.forward_ahead : kTuning.backward_ahead;
  // Loading a whole strip before the first store is fastest, if there are registers for it.
  static constexpr bool kLoadsFirst = kLength <= 3 || kStride > 1;
  // The other tiles store whole sectors, or too few to matter.
  template <Direction kDirection>
  static constexpr bool kMayStage = kStride == 1 ? kAlongRow || (N == 1 && kLength < 7)
                                    : kDirection == Direction::kBackward ? N == 1
                                                                         : kRagged;
};

// With stride 1, windows that lie the rate apart share cells as adjacent dense ones do, so those
// make a strip.
template <class T, int N>
struct DilatedTile : Tile<T, 3, 1, N> {
  static constexpr bool kDilated = true;
  template <Direction>
  static constexpr bool kMayStage = false;
};

// For windows in 1-D. Each row of a strip is another sequence, so its rows share nothing.
template <class SquareTile>
struct FlatTile : SquareTile {
  static constexpr int kHeight = 1, kStrideDown = 1;
  static constexpr int kWindowRows = SquareTile::kLanes > 1 ? 4 : 8;
};

// The positions between a tile's taps along an axis, and between the windows of its strip.
template <class Tile, class Index>
TFOPS_INLINE Index RateOf(const BasicAxis<Index>& axis) {
  return Tile::kDilated ? axis.dilation : 1;
}

template <class Tile>
TFOPS_KERNEL_CODE int CountedCellsOf(const BasicAxis<int>& axis, int window, bool count_padding) {
  return Tile::kDilated ? DilatedCountedCells(axis, window, count_padding)
                        : CountedCells(axis, window, count_padding);
}

struct TileGrid {
  BasicAxis<int> rows;
  BasicAxis<int> columns;
  Divisor<int> packs;  // Along the inner axis.
  Divisor<int> tiles_across;
  Divisor<int> tiles_down;
  int inner;
  int threads;
  int threads_per_block;  // Those that work. If the output is staged, they hold whole strips.
  int staged_bytes;       // For the values, or 0.
  Lookahead lookahead;
};

// A thread's first window, its channel, and its image.
struct TilePlace {
  int row, column, channel;
  int64_t input_image, output_image;
};

template <class Tile>
TFOPS_KERNEL_CODE TilePlace PlaceOf(int index, const TileGrid& grid) {
  TilePlace place;
  place.channel = Tile::kAlongRow ? 0 : PopCoordinate(index, grid.packs) * Tile::kLanes;
  place.column = PopCoordinate(index, grid.tiles_across) * (Tile::kAlongRow ? Tile::kLanes : 1);
  const int strip = PopCoordinate(index, grid.tiles_down), phase = strip % RateOf<Tile>(grid.rows);
  place.row = (strip - phase) * Tile::kWindowRows + phase;
  const int inner = Tile::kAlongRow ? 1 : grid.inner;
  place.input_image =
      int64_t{index} * (grid.rows.input * grid.columns.input * inner) + place.channel;
  place.output_image =
      int64_t{index} * (grid.rows.output * grid.columns.output * inner) + place.channel;
  return place;
}

// Where a block's tiles start and end, and this thread's tile. A thread that has none repeats the
// first without storing it, which compiles to better code than a branch does.
template <class Tile, Direction kDirection>
struct BlockOfTiles {
  static constexpr bool kMayStage = Tile::template kMayStage<kDirection>;
  template <class T>
  using OutputOf = BlockOutput<T, kMayStage, Tile::kRagged && kDirection == Direction::kForward>;
  TilePlace first, last, own;
  bool works;

  TFOPS_KERNEL_CODE explicit BlockOfTiles(const TileGrid& grid) : first{}, last{} {
    if constexpr (Tile::template kLooksAhead<kDirection>) grid.lookahead.Fetch();
    const int begin = blockIdx.x * grid.threads_per_block;
    const int end = Min(begin + grid.threads_per_block, grid.threads);
    works = begin + static_cast<int>(threadIdx.x) < end;
    own = PlaceOf<Tile>(works ? begin + threadIdx.x : begin, grid);
    if (kMayStage && grid.staged_bytes)
      first = PlaceOf<Tile>(begin, grid), last = PlaceOf<Tile>(end, grid);
  }

  // The block's part of a tensor. This thread's stores count from its own image.
  template <class T>
  TFOPS_KERNEL_CODE OutputOf<T> Output(T* tensor, const TileGrid& grid,
                                       int staging_start = 0) const {
    constexpr bool kForward = kDirection == Direction::kForward;
    const auto image = [](const TilePlace& place) {
      return kForward ? place.output_image : place.input_image;
    };
    const auto start = [&](const TilePlace& strip) {
      constexpr int S = Tile::kStrideDown;
      const int top = kForward ? strip.row : Max(strip.row * S - grid.rows.before % S, 0);
      return image(strip) + top * TargetSize<kDirection>(grid.columns) * grid.inner;
    };
    return {tensor,      image(own),    grid.staged_bytes > 0,           start(first),
            start(last), staging_start, grid.columns.output - own.column};
  }
};

// Returns visit(Tile{}), with the most lanes that the plan allows.
template <class T, int kLength, int kStride, class F>
bool WithWidestTile(const WindowPlan& plan, F&& visit) {
  const Geometry& geometry = plan.geometry;
  const Axis& columns = geometry.axes[2];
  constexpr int kChannels = 16 / sizeof(T);
  if (plan.aligned && geometry.inner % kChannels == 0) {
    return visit(Tile<T, kLength, kStride, kChannels>{});
  }
  if constexpr (kStride <= 2 && sizeof(T) <= 4) {
    constexpr int kWindows = Min(kChannels / kStride, 4);
    const bool wide_input =
        plan.aligned && geometry.inner == 1 && columns.input % (kWindows * kStride) == 0;
    if (wide_input && columns.output % kWindows == 0) {
      if constexpr (kStride > 1) {
        if (columns.before == 0) return visit(Tile<T, kLength, kStride, kWindows, true, 0>{});
      }
      if constexpr (kLength > 2) {
        constexpr int kPad = kLength / 2;
        if (columns.before == kPad) return visit(Tile<T, kLength, kStride, kWindows, true, kPad>{});
      }
    }
    if constexpr (kLength == 3 && kStride == 2) {  // Without padding, its last window is missing.
      if (wide_input && columns.before == 0) return visit(Tile<T, 3, 2, kWindows, true, 0, true>{});
    }
  }
  return visit(Tile<T, kLength, kStride, 1>{});
}

// The same, or false if the plan has another window.
template <class T, int kLength, int kStride, class F>
bool WithTileOfWindow(const WindowPlan& plan, F&& visit) {
  return plan.geometry.SquareWindow().Is(kLength, kStride) &&
         WithWidestTile<T, kLength, kStride>(plan, visit);
}

// Returns visit(TypeTag<T>{}, Tile{}), or false if no tile suits the plan.
template <class F>
bool WithTile(const WindowPlan& plan, F&& visit) {
  if (!ImageFitsInt(plan.geometry)) return false;
  bool found = false;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const auto typed = [&](auto tile) { return visit(tag, tile); };
    found = WithTileOfWindow<T, 2, 2>(plan, typed) || WithTileOfWindow<T, 3, 2>(plan, typed) ||
            WithTileOfWindow<T, 3, 1>(plan, typed);
    if constexpr (sizeof(T) <= 4) found = found || WithTileOfWindow<T, 5, 1>(plan, typed);
    if constexpr (sizeof(T) == 4) {
      found = found || WithTileOfWindow<T, 3, 3>(plan, typed) ||
              WithTileOfWindow<T, 5, 3>(plan, typed) || WithTileOfWindow<T, 7, 1>(plan, typed);
    }
  });
  return found;
}

// How many tiles cover a plane. Forward they lie over its windows; backward over the windows, real
// or not, whose owned cells cover the input (owned_strip.cuh).
template <class Tile, Direction kDirection>
struct TileCounts {
  int64_t packs, across, down, threads;
  bool fit;  // Whether a kernel's integers can count them.

  explicit TileCounts(const Geometry& geometry) {
    const auto windows = [](const Axis& axis) {
      return kDirection == Direction::kForward
                 ? axis.output
                 : CeilDiv(axis.before % axis.stride + axis.input, axis.stride);
    };
    const Axis& row = geometry.axes[2];
    const int64_t columns = Tile::kAlongRow && kDirection == Direction::kBackward
                                ? row.input / row.stride
                                : windows(row);
    packs = Tile::kAlongRow ? 1 : geometry.inner / Tile::kLanes;
    across = CeilDiv<int64_t>(columns, Tile::kAlongRow ? Tile::kLanes : 1);
    const int64_t rate = RateOf<Tile>(geometry.axes[1]);
    down = CeilDiv(windows(geometry.axes[1]), Tile::kWindowRows * rate) * rate;
    threads = geometry.outer * down * across * packs;
    // A tile computes addresses for some rows past its image, though it loads none of them.
    const double overhang = 1.0 * (Tile::kWindowRows * Tile::kStride + Tile::kLength) * rate *
                            geometry.inner * (row.input + 2 * row.Span());
    fit = threads < kIntRange && overhang < kIntRange / 2;
  }
};

template <class Tile, Direction kDirection, class Function, class P, class... Arguments>
void LaunchTiles(Function kernel, const CallOf<P>& call, const Lookahead::Tensors& read,
                 Arguments... arguments) {
  const Geometry& geometry = call.plan.geometry;
  const auto [packs, across, down, threads, fit] = TileCounts<Tile, kDirection>(geometry);
  // Small blocks wait less at their barrier, but narrow tiles have no threads to spare.
  constexpr int kStagingThreads = Tile::kLanes > 1 ? 128 : kBlockThreads;
  constexpr int kMostStagedBytes = 47 * 1024;
  constexpr bool kForward = kDirection == Direction::kForward;
  const int element = SizeOf(call.plan.value_type);
  const int64_t strip_threads = across * packs;
  const int64_t strip_elements = Tile::kWindowRows * (kForward ? 1 : Tile::kStrideDown) *
                                 TargetSize<kDirection>(geometry.axes[2]) * geometry.inner;
  const bool offsets = call.buffers.outputs.size() > 1;
  const int64_t strips = Min(strip_threads <= kStagingThreads ? kStagingThreads / strip_threads
                                                              : kBlockThreads / strip_threads,
                             kMostStagedBytes / (strip_elements * (element + offsets)));
  const bool staged = Tile::template kMayStage<kDirection> && strips > 0;
  const int per_block = staged ? strips * strip_threads : kBlockThreads;
  const int blocks = CeilDiv<int64_t>(threads, per_block);
  const int value_bytes = staged ? StagingBytes(strips * strip_elements * element) : 0;
  const int offset_bytes = staged && offsets ? StagingBytes(strips * strip_elements) : 0;
  const int64_t written = kForward ? geometry.OutputElements() : geometry.InputElements();
  const TileGrid grid{AxisAs<int>(geometry.axes[1]),
                      AxisAs<int>(geometry.axes[2]),
                      Divisor<int>(packs),
                      Divisor<int>(across),
                      Divisor<int>(down),
                      static_cast<int>(geometry.inner),
                      static_cast<int>(threads),
                      per_block,
                      value_bytes,
                      {read, written * (element + offsets), blocks}};
  kernel<<<blocks, CeilDiv(per_block, kWarp) * kWarp, value_bytes + offset_bytes, call.stream>>>(
      arguments..., grid);
  Check(cudaGetLastError());
}

}  // namespace tfops::cuda
