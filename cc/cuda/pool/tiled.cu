// Max and average pooling on tiles. Each input row is reduced across once, and the windows that
// share it then reduce those results down.
#include "cuda/device/special_functions.cuh"
#include "cuda/pool/maxima.cuh"
#include "cuda/pool/tiles.cuh"
#include "cuda/window/taps.cuh"

namespace tfops::cuda {
namespace {

template <class Tile>
using ForwardBlock = BlockOfTiles<Tile, Direction::kForward>;

// Combines rows [first, first + K) in order. Splitting them at a multiple of K lets overlapping
// windows share both parts (van Herk, 1992).
template <int K, class Row>
TFOPS_KERNEL_CODE Row CombineRows(const Row* rows, int first) {
  const int split = first / K * K + K;
  Row head = rows[split - 1];
#pragma unroll
  for (int i = 2; i <= K; ++i) {
    if (split - i >= first) head = rows[split - i] + head;
  }
  if (split == first + K) return head;
  Row tail = rows[split];
#pragma unroll
  for (int i = 1; i < K; ++i) {
    if (split + i < first + K) tail = tail + rows[split + i];
  }
  return head + tail;
}

// Calls reduce_row(its index in the strip, taps) for each input row, and finish(its index in the
// strip, its rows combined, its element in the output image) for each window.
template <class Tile, class T, class ReduceRow, class Finish>
TFOPS_KERNEL_CODE void ReduceStrip(const T* x, T fill, const TilePlace& place, const TileGrid& grid,
                                   ReduceRow&& reduce_row, Finish&& finish) {
  constexpr int K = Tile::kLength, S = Tile::kStride;
  constexpr int kHeight = Tile::kHeight, kDown = Tile::kStrideDown;
  constexpr int kInputRows = (Tile::kWindowRows - 1) * kDown + kHeight;
  const int top = place.row * kDown - grid.rows.before;
  const int left = place.column * S - (Tile::kAlongRow ? 0 : grid.columns.before);
  const int inner = Tile::kAlongRow ? 1 : grid.inner;
  const int rate = RateOf<Tile>(grid.rows);
  const T* const image = Opaque(x + place.input_image);
  constexpr int kAhead = Tile::kLoadsFirst ? kInputRows : 0;
  Pack<T, Tile::kLanes> taps[kInputRows][K];
  decltype(reduce_row(0, taps[0])) reduced[kInputRows];
  const auto finish_window = [&](int window) {
    finish(window, CombineRows<kHeight>(reduced, window * kDown),
           ((place.row + window * rate) * grid.columns.output + place.column) * inner);
  };
#pragma unroll
  for (int r = -kAhead; r < kInputRows; ++r) {
    if (const int next = r + kAhead; next < kInputRows) {
      LoadTaps<Tile, K, S, Tile::kPad>(image, top + next * rate, left, grid.rows.input,
                                       grid.columns.input, inner, fill, taps[next],
                                       RateOf<Tile>(grid.columns));
    }
    if (r >= 0) reduced[r] = reduce_row(r, taps[r]);
    if (kDown == 1 && r >= kHeight - 1) finish_window(r - (kHeight - 1));
  }
#pragma unroll
  for (int window = 0; kDown > 1 && window < Tile::kWindowRows; ++window) finish_window(window);
}

template <class T, class Tile, bool kOffsets>
__global__ void __launch_bounds__(kBlockThreads, Tile::kForwardBlocks)
    MaxTiles(const T* x, T* y, std::uint8_t* offsets, const __grid_constant__ TileGrid grid) {
  constexpr int K = Tile::kLength, S = Tile::kStride;
  using Best = Maxima<T, Tile::kLanes>;
  const ForwardBlock<Tile> block(grid);
  const auto values = block.Output(y, grid);
  const auto cells = block.Output(offsets, grid, grid.staged_bytes);
  const TilePlace& place = block.own;
  // Cells count from the strip's top. Padding loads as -inf and wins nothing, so a search that
  // starts in it is given the first real cell to start with.
  const int rate = RateOf<Tile>(grid.rows);
  const int first_row = CeilDiv(CellsOf(grid.rows, place.row).cell, rate);
  const int first_column =
      CeilDiv(CellsOf(grid.columns, place.column).cell, RateOf<Tile>(grid.columns));
  ReduceStrip<Tile>(
      x, FillValue<T>(-INFINITY), place, grid,
      [&](int r, const auto& taps) {
        const int start = (r < Tile::kHeight - 1 ? Max(r, first_row) : r) * K;
        Best best(taps[0], [&](int lane) {
          if (!Tile::kAlongRow) return start + first_column;
          return lane * S < Tile::kPad ? start + Max(first_column - lane * S, 0) : start;
        });
#pragma unroll
        for (int j = 1; j < K; ++j) best = best + Best(taps[j], [&](int) { return r * K + j; });
        return best;
      },
      [&](int r, const Best& best, int target) {
        const bool real = block.works && place.row + r * rate < grid.rows.output;
        values.StoreIf(real, target, best.Values());
        if constexpr (kOffsets)
          cells.StoreIf(real, target, best.CellsFrom(r * Tile::kStrideDown * K));
      });
  values.Flush();
  if constexpr (kOffsets) cells.Flush();
}

template <class T, class Tile>
__global__ void __launch_bounds__(kBlockThreads, Tile::kForwardBlocks)
    AverageTiles(const T* x, T* y, bool count_padding, const __grid_constant__ TileGrid grid) {
  using Real = ComputeType<T>;
  constexpr int N = Tile::kLanes;
  const ForwardBlock<Tile> block(grid);
  const auto means = block.Output(y, grid);
  const TilePlace& place = block.own;
  const auto columns = Generate<N>([&](int i) {
    const int window = place.column + (Tile::kAlongRow ? i : 0);
    return static_cast<Real>(CountedCellsOf<Tile>(grid.columns, window, count_padding));
  });
  ReduceStrip<Tile>(
      x, FillValue<T>(0), place, grid,
      [&](int, const auto& taps) {
        auto sum = Widen(taps[0]);
#pragma unroll
        for (int j = 1; j < Tile::kLength; ++j) sum = sum + Widen(taps[j]);
        return sum;
      },
      [&](int r, const Pack<Real, N>& sum, int target) {
        const int row = place.row + r * RateOf<Tile>(grid.rows);
        const auto rows = static_cast<Real>(CountedCellsOf<Tile>(grid.rows, row, count_padding));
        const auto mean =
            Generate<N>([&](int i) { return sum[i] * Reciprocal(rows * columns[i]); });
        means.StoreIf(block.works && row < grid.rows.output, target, Narrow<T>(mean));
      });
  means.Flush();
}

bool Covers(const PoolPlan& plan) {
  return (plan.IsMax() || plan.kind == PoolPlan::kAverage) && plan.offset_type == DType::kUInt8 &&
         TilesCover<Direction::kForward>(plan);
}

void Run(const CallOf<PoolPlan>& given) {
  const PoolPlan plan = ShapedForTiles(given.plan);
  const CallOf<PoolPlan> call{plan, given.buffers, given.workers, given.stream};
  WithPoolingTile<Direction::kForward>(call.plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    const T* const x = call.buffers.Input<T>(0);
    const auto launch = [&](auto kernel, auto last) {
      LaunchTiles<Tile, Direction::kForward>(kernel, call, {{x, plan.geometry.InputElements()}}, x,
                                             call.buffers.Output<T>(0), last);
    };
    std::uint8_t* const offsets = call.buffers.Output<std::uint8_t>(1);
    call.plan.IsMax()
        ? launch(offsets ? MaxTiles<T, Tile, true> : MaxTiles<T, Tile, false>, offsets)
        : launch(AverageTiles<T, Tile>, call.plan.count_include_pad);
    return true;
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolTiled{"tiled", Run, PoolPlan::kDilated, Covers};

}  // namespace tfops::cuda
