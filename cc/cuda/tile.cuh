// Tiles for the common square windows in 2-D. A thread walks down a strip of rows with several
// lanes, and keeps in registers what neighbouring windows share.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/staging.cuh"

namespace tfops::cuda {

// The lanes are `N` channels or, with `kAlongRow`, `N` adjacent windows of a row. Wide loads along
// a row need its padding as a constant, `kPad`; otherwise any padding will do.
template <class T, int kSizeValue, int kStrideValue, int N, bool kAlongRowValue = false,
          int kPadValue = 0>
struct Tile {
  static constexpr int kSize = kSizeValue;
  static constexpr int kStride = kStrideValue;
  static constexpr int kLanes = N;
  static constexpr bool kAlongRow = kAlongRowValue;
  static constexpr int kPad = kPadValue;
  // Wide loads of a small window, which wait on memory and not on arithmetic.
  static constexpr bool kLight =
      N > 1 && kSize <= 3 && !(kStride == 1 && kAlongRow && sizeof(T) == 2);
  // Rows of windows to a thread. More rows share more loads and arithmetic, but take registers.
  static constexpr int kWindowRows = kStride == 1                 ? (kLight ? 4 : 7)
                                     : kSize > kStride && !kLight ? 4
                                                                  : 2;
  // The blocks that a multiprocessor must hold, which sets the registers that a thread may use.
  // Given 0, the compiler saves registers by waiting for each load before it starts the next.
  static constexpr int kBackwardBlocks = kLight ? 2 : 0;
  static constexpr int kForwardBlocks = kLight                 ? (kStride == 1 ? 3 : 2)
                                        : N > 1 && kStride > 1 ? 1
                                                               : 0;
  // Loading a whole strip before the first store is fastest, if there are registers for it.
  static constexpr bool kLoadsFirst = kSize <= 3 || kStride > 1;
  // The other tiles store whole sectors, or too few to matter.
  template <Direction kDirection>
  static constexpr bool kMayStage = kStride == 1 ? kAlongRow || (N == 1 && kSize < 7)
                                                 : N == 1 && kDirection == Direction::kBackward;
};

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
  bool count_padding;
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
  place.row = PopCoordinate(index, grid.tiles_down) * Tile::kWindowRows;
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
  TilePlace first, last, own;
  bool works;

  TFOPS_KERNEL_CODE explicit BlockOfTiles(const TileGrid& grid) : first{}, last{} {
    const int begin = blockIdx.x * grid.threads_per_block;
    const int end = Min(begin + grid.threads_per_block, grid.threads);
    works = begin + static_cast<int>(threadIdx.x) < end;
    own = PlaceOf<Tile>(works ? begin + threadIdx.x : begin, grid);
    if (kMayStage && grid.staged_bytes)
      first = PlaceOf<Tile>(begin, grid), last = PlaceOf<Tile>(end, grid);
  }

  // The block's part of a tensor. This thread's stores count from its own image.
  template <class T>
  TFOPS_KERNEL_CODE BlockOutput<T, kMayStage> Output(T* tensor, const TileGrid& grid,
                                                     int staging_offset = 0) const {
    constexpr bool kForward = kDirection == Direction::kForward;
    const auto image = [](const TilePlace& place) {
      return kForward ? place.output_image : place.input_image;
    };
    const auto start = [&](const TilePlace& strip) {
      constexpr int S = Tile::kStride;
      const int top = kForward ? strip.row : Max(strip.row * S - grid.rows.before % S, 0);
      return image(strip) + top * TargetExtent<kDirection>(grid.columns) * grid.inner;
    };
    return {tensor, image(own), grid.staged_bytes > 0, start(first), start(last), staging_offset};
  }
};

// Calls launch(Tile{}) with the best tile for the call, or returns false if there is none.
template <class T, int kSize, int kStride, class F>
bool WithTileOfWindow(const Call& call, F&& launch) {
  const Geometry& geometry = call.plan.geometry;
  const Axis& columns = geometry.axes[2];
  for (const Axis* axis : {&geometry.axes[1], &columns}) {
    if (axis->size != kSize || axis->stride != kStride) return false;
  }
  constexpr int kChannels = 16 / sizeof(T);
  if (call.IsAligned() && geometry.inner % kChannels == 0) {
    return launch(Tile<T, kSize, kStride, kChannels>{});
  }
  if constexpr (kStride <= 2 && sizeof(T) <= 4) {
    constexpr int kWindows = Min(kChannels / kStride, 4);
    if (call.IsAligned() && geometry.inner == 1 && columns.input % (kWindows * kStride) == 0 &&
        columns.output % kWindows == 0) {
      if constexpr (kStride > 1) {
        if (columns.before == 0) return launch(Tile<T, kSize, kStride, kWindows, true, 0>{});
      }
      if constexpr (kSize > 2) {
        constexpr int kPad = kSize / 2;
        if (columns.before == kPad) return launch(Tile<T, kSize, kStride, kWindows, true, kPad>{});
      }
    }
  }
  return launch(Tile<T, kSize, kStride, 1>{});
}

// Calls launch(TypeTag<T>{}, Tile{}), or returns false if no tile covers the call.
template <class F>
bool WithTile(const Call& call, F&& launch) {
  const Geometry& geometry = call.plan.geometry;
  if (!geometry.axes[0].IsAbsent() || !ImageFitsInt(geometry)) return false;
  bool launched = false;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const auto typed = [&](auto tile) { return launch(tag, tile); };
    launched = WithTileOfWindow<T, 2, 2>(call, typed) || WithTileOfWindow<T, 3, 2>(call, typed) ||
               WithTileOfWindow<T, 3, 1>(call, typed);
    if constexpr (sizeof(T) == 4) {
      launched = launched || WithTileOfWindow<T, 3, 3>(call, typed) ||
                 WithTileOfWindow<T, 5, 3>(call, typed) || WithTileOfWindow<T, 5, 1>(call, typed) ||
                 WithTileOfWindow<T, 7, 1>(call, typed);
    }
  });
  return launched;
}

// Launches tiles over `rows` x `columns` windows, or returns false if they are too many.
template <class Tile, Direction kDirection, class Kernel, class... Tensors>
bool LaunchTiles(Kernel kernel, const Call& call, int64_t rows, int64_t columns,
                 Tensors... tensors) {
  const Geometry& geometry = call.plan.geometry;
  const int64_t packs = Tile::kAlongRow ? 1 : geometry.inner / Tile::kLanes;
  const int64_t across = CeilDiv<int64_t>(columns, Tile::kAlongRow ? Tile::kLanes : 1);
  const int64_t down = CeilDiv<int64_t>(rows, Tile::kWindowRows);
  const int64_t threads = geometry.outer * down * across * packs;
  // A tile computes addresses for some rows past its image, though it loads none of them.
  const int64_t overhang = (Tile::kWindowRows * Tile::kStride + Tile::kSize) * geometry.inner *
                           (geometry.axes[2].input + 2 * Tile::kSize);
  if (threads >= kIntRange || overhang >= kIntRange / 2) return false;

  constexpr int kStagingThreads = 128;  // Small blocks wait less at their barrier.
  constexpr int kMostStagedBytes = 47 * 1024;
  constexpr bool kForward = kDirection == Direction::kForward;
  const int element = SizeOf(call.plan.value_type);
  const int64_t strip_threads = across * packs;
  const int64_t strip_elements = Tile::kWindowRows * (kForward ? 1 : Tile::kStride) *
                                 TargetExtent<kDirection>(geometry.axes[2]) * geometry.inner;
  const bool offsets = call.buffers.outputs[1] != nullptr;
  const int64_t strips = Min(strip_threads <= kStagingThreads ? kStagingThreads / strip_threads
                                                              : kBlockThreads / strip_threads,
                             kMostStagedBytes / (strip_elements * (element + offsets)));
  const bool staged = Tile::template kMayStage<kDirection> && strips > 0;
  const int per_block = staged ? strips * strip_threads : kBlockThreads;
  const int value_bytes = staged ? StagingBytes(strips * strip_elements * element) : 0;
  const int offset_bytes = staged && offsets ? StagingBytes(strips * strip_elements) : 0;
  const TileGrid grid{AxisAs<int>(geometry.axes[1]),
                      AxisAs<int>(geometry.axes[2]),
                      Divisor<int>(packs),
                      Divisor<int>(across),
                      Divisor<int>(down),
                      static_cast<int>(geometry.inner),
                      static_cast<int>(threads),
                      per_block,
                      value_bytes,
                      call.plan.count_include_pad};
  kernel<<<CeilDiv(grid.threads, per_block), CeilDiv(per_block, kWarp) * kWarp,
           value_bytes + offset_bytes, call.stream>>>(tensors..., grid);
  Check(cudaGetLastError());
  return true;
}

// Launches tiles over the windows of the result.
template <class Tile, class Kernel, class... Tensors>
bool LaunchWindows(Kernel kernel, const Call& call, Tensors... tensors) {
  const auto& axes = call.plan.geometry.axes;
  return LaunchTiles<Tile, Direction::kForward>(kernel, call, axes[1].output, axes[2].output,
                                                tensors...);
}

}  // namespace tfops::cuda
