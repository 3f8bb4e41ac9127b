// Adaptive pooling in 2-D that shrinks both axes. A thread takes one column of one row of windows.
#include "cuda/device/special_functions.cuh"
#include "cuda/window/site.cuh"
#include "ops/pool.h"

namespace tfops::cuda {
namespace {

constexpr int kWidestRow = 1024;  // A block's threads.

// AdaptiveReach with fast division, for sizes whose product fits an int.
struct Parts {
  Divisor<int> cells, windows;

  explicit Parts(const Axis& axis) : cells(axis.input), windows(axis.output) {}

  TFOPS_KERNEL_CODE int Start(int window) const { return window * cells.value / windows; }
  TFOPS_KERNEL_CODE int End(int window) const {
    return ((window + 1) * cells.value + windows.value - 1) / windows;
  }
  TFOPS_KERNEL_CODE int Length(int window) const { return End(window) - Start(window); }
  // A cell lies in this window, and perhaps in the one before.
  TFOPS_KERNEL_CODE int LastOver(int cell) const {
    return ((cell + 1) * windows.value - 1) / cells;
  }
  TFOPS_KERNEL_CODE bool InEarlier(int cell, int window) const {
    return cell * windows.value < window * cells.value;
  }
};

struct Grid {
  Parts rows, columns;
  Divisor<int> packs;
  int strips;  // Rows of windows, in all the planes.
  int strips_per_block;
};

// With channels first, so that a warp reads rows. Each thread reduces its column, and then a thread
// for each window reduces those.
template <class T, bool kMax>
__global__ void __launch_bounds__(kWidestRow)
    ReduceColumns(const T* x, T* y, int64_t* indices, const __grid_constant__ Grid grid) {
  using S = ComputeType<T>;
  constexpr int kInFlight = 10;
  __shared__ S partials[kWidestRow];
  __shared__ int places[kMax ? kWidestRow : 1];
  const int width = grid.columns.cells.value, first_strip = blockIdx.x * grid.strips_per_block;
  const int strips = Min(grid.strips_per_block, grid.strips - first_strip);
  int strip = threadIdx.x;
  const int column = PopCoordinate(strip, grid.columns.cells);
  if (strip < strips) {
    int plane = first_strip + strip;
    const int window = PopCoordinate(plane, grid.rows.windows);
    const int begin = grid.rows.Start(window), end = grid.rows.End(window);
    x = Opaque(x + int64_t{plane} * (grid.rows.cells.value * width) + column);
    S result = kMax ? -INFINITY : 0;
    int best_row = begin;
#pragma unroll 1
    for (int top = begin; top < end; top += kInFlight) {
#pragma unroll
      for (int row = top; row < top + kInFlight; ++row) {
        const T fill = FillValue<T>(kMax ? -INFINITY : 0);
        const S value = Widen(LoadPackIf<1>(row < end, x + row * width, fill)[0]);
        if (!kMax) result += value;
        if (kMax && Beats(value, result)) result = value, best_row = row;
      }
    }
    partials[threadIdx.x] = result;
    if (kMax) places[threadIdx.x] = best_row * width + column;
  }
  __syncthreads();

  strip = threadIdx.x;
  const int window = PopCoordinate(strip, grid.columns.windows);
  if (strip >= strips) return;
  const int first = strip * width + grid.columns.Start(window), count = grid.columns.Length(window);
  S result = partials[first];
  int place = kMax ? places[first] : 0;
  for (int i = first + 1; i < first + count; ++i) {
    if (!kMax) result += partials[i];
    if (kMax &&
        (Beats(partials[i], result) || (places[i] < place && !Beats(result, partials[i])))) {
      result = partials[i], place = places[i];
    }
  }
  int plane = first_strip + strip;
  if (!kMax) result /= count * grid.rows.Length(PopCoordinate(plane, grid.rows.windows));
  const int64_t target = int64_t{first_strip} * grid.columns.windows.value + threadIdx.x;
  y[target] = Narrow<T>(result);
  if (indices) indices[target] = place;
}

// A thread loads the two windows over its column, and writes the rows up to the next row of
// windows. Only its first row can also lie in the row of windows before.
template <class T, int N, bool kMax>
__global__ void __launch_bounds__(kBlockThreads)
    SpreadDown(const T* dy, const int64_t* indices, T* dx, const __grid_constant__ Grid grid) {
  using V = Lanes<ComputeType<T>, N>;
  int image = ThreadIndex<int>();
  const int channel = PopCoordinate(image, grid.packs) * N, inner = grid.packs.value * N;
  const int column = PopCoordinate(image, grid.columns.cells), width = grid.columns.cells.value;
  if (image >= grid.strips) return;
  const int own_row = PopCoordinate(image, grid.rows.windows);
  const int own_column = grid.columns.LastOver(column);
  const bool shares_column = grid.columns.InEarlier(column, own_column);
  const int begin = grid.rows.Start(own_row), end = grid.rows.Start(own_row + 1);

  struct Window {
    typename V::Real gradient;
    typename V::Int pick;
  };
  const auto load = [&](bool real, int row, int at) {
    const int64_t window =
        (int64_t{image} * grid.rows.windows.value + row) * grid.columns.windows.value + at;
    Window loaded{Widen(LoadPackIf<N>(real, dy + window * inner + channel, T{})), {}};
    if constexpr (kMax) {
      const auto picks = LoadPackIf<N>(real, indices + window * inner + channel, int64_t{0});
      loaded.pick = Generate<N>([&](int i) { return NarrowedCell(picks[i]); });
    } else if (real) {
      const ComputeType<T> cells = grid.rows.Length(row) * grid.columns.Length(at);
      loaded.gradient = loaded.gradient * V::Splat(Reciprocal(cells));
    }
    return loaded;
  };
  const auto share = [&](const Window& window, int row) {
    if (!kMax) return window.gradient;
    return V::Select(window.pick == V::SplatInt(row * width + column), window.gradient,
                     V::Splat(0));
  };
  const Window own = load(true, own_row, own_column),
               left = load(shares_column, own_row, own_column - 1);
  auto sum = share(own, begin) + share(left, begin);
  if (grid.rows.InEarlier(begin, own_row)) {
    sum = sum + (share(load(true, own_row - 1, own_column), begin) +
                 share(load(shares_column, own_row - 1, own_column - 1), begin));
  }
  dx += ((int64_t{image} * grid.rows.cells.value + begin) * width + column) * inner + channel;
  for (int row = begin; row < end; dx += width * inner) {
    StorePack(dx, Narrow<T>(sum));
    ++row, sum = share(own, row) + share(left, row);
  }
}

bool Shrinks(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  for (const Axis& axis : geometry.axes) {
    if (axis.output > axis.input || (axis.input + 1) * (axis.output + 1) > kIntRange) return false;
  }
  return geometry.spacing == Spacing::kAdaptive && geometry.axes[0].IsAbsent() &&
         ImageFitsInt(geometry) &&
         geometry.outer * geometry.axes[1].output * geometry.axes[2].input * geometry.inner <
             kIntRange;
}

Grid GridOf(const Geometry& geometry, int lanes) {
  return {Parts(geometry.axes[1]), Parts(geometry.axes[2]), Divisor<int>(geometry.inner / lanes),
          static_cast<int>(geometry.outer * geometry.axes[1].output),
          static_cast<int>(Max<int64_t>(kBlockThreads / geometry.axes[2].input, 1))};
}

bool CoversRows(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  const int64_t terms =
      geometry.LongestReach<Direction::kForward>(1) + geometry.LongestReach<Direction::kForward>(2);
  return (plan.IsMax() || plan.kind == PoolPlan::kAverage) && Shrinks(plan) &&
         geometry.inner == 1 && !geometry.IsOneRow() && geometry.axes[2].input <= kWidestRow &&
         terms <= kMostPlainTerms;
}

void RunRows(const CallOf<PoolPlan>& call) {
  const Grid grid = GridOf(call.plan.geometry, 1);
  const int threads = CeilDiv(grid.strips_per_block * grid.columns.cells.value, kWarp) * kWarp;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const auto kernel = call.plan.IsMax() ? ReduceColumns<T, true> : ReduceColumns<T, false>;
    kernel<<<CeilDiv(grid.strips, grid.strips_per_block), threads, 0, call.stream>>>(
        call.buffers.Input<T>(0), call.buffers.Output<T>(0), call.buffers.Output<int64_t>(1), grid);
  });
  Check(cudaGetLastError());
}

bool CoversGrad(const PoolPlan& plan) {
  return (plan.kind == PoolPlan::kAverageGrad || plan.kind == PoolPlan::kGradFromOffsets) &&
         Shrinks(plan);
}

void RunGrad(const CallOf<PoolPlan>& call) {
  const bool maximum = call.plan.kind == PoolPlan::kGradFromOffsets;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const auto launch = [&](auto lanes) {
      constexpr int N = decltype(lanes)::value;
      const Grid grid = GridOf(call.plan.geometry, N);
      Launch(maximum ? SpreadDown<T, N, true> : SpreadDown<T, N, false>,
             grid.strips * grid.columns.cells.value * grid.packs.value, call.stream,
             call.buffers.Input<T>(0), call.buffers.Input<int64_t>(1), call.buffers.Output<T>(0),
             grid);
    };
    constexpr Constant<Min<int>(16 / sizeof(T), 4)> wide;
    call.plan.aligned&& call.plan.geometry.inner % wide == 0 ? launch(wide) : launch(Constant<1>{});
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolAdaptiveRows{"adaptive_rows", RunRows, PoolPlan::kDense,
                                                CoversRows};
extern const Kernel<PoolPlan> kPoolAdaptiveGrad{"adaptive_grad", RunGrad, PoolPlan::kDense,
                                                CoversGrad};

}  // namespace tfops::cuda
