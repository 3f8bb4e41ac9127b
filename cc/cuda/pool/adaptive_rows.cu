// Adaptive pooling that shrinks both axes, with channels first, so that a warp reads rows.
#include "cuda/pool/adaptive.cuh"
#include "cuda/pool/maxima.cuh"

namespace tfops::cuda {
namespace {

constexpr int kWidestRow = 1024;  // A block's threads.

// Each thread reduces its column, and then a thread for each window reduces those.
template <class T, int N, bool kMax>
__global__ void __launch_bounds__(kWidestRow, N > 1 ? 1 : 2)
    ReduceColumns(const T* x, T* y, int64_t* indices, const __grid_constant__ AdaptiveGrid grid) {
  using S = ComputeType<T>;
  constexpr int kInFlight = 10;
  __shared__ S partials[N][kWidestRow + 1];
  __shared__ int places[N][kMax ? kWidestRow + 1 : 1];
  const int width = grid.columns.cells.value, first_strip = blockIdx.x * grid.strips_per_block;
  const int strips = Min(grid.strips_per_block, grid.strips - first_strip);
  int strip = threadIdx.x;
  const int column = PopCoordinate(strip, grid.columns.cells);
  if (strip < strips) {
    int image = first_strip + strip;
    const int window = PopCoordinate(image, grid.rows.windows);
    const int begin = grid.rows.Start(window), rows = grid.rows.Length(window);
    x = Opaque(x + int64_t{image} * N * grid.Cells() + (begin * width + column));
    const T fill = FillValue<T>(kMax ? -INFINITY : 0);
    auto sum = Repeat<N>(S{0});
    Maxima<T, N> best(Repeat<N>(fill), [](int) { return 0; });
#pragma unroll 1
    for (int top = 0; top < rows; top += kInFlight) {
#pragma unroll
      for (int row = top; row < top + kInFlight; ++row) {
        const auto values = LoadPlanesIf<N>(row < rows, x + row * width, grid.Cells(), fill);
        if (kMax) best = best + Maxima<T, N>(values, [&](int) { return row; });
        if (!kMax) sum = sum + Generate<N>([&](int i) { return Widen(values[i]); });
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      partials[i][threadIdx.x] = kMax ? Widen(best.Values()[i]) : sum[i];
      if (kMax) places[i][threadIdx.x] = (begin + best.CellsFrom(0)[i]) * width + column;
    }
  }
  __syncthreads();

  for (int task = threadIdx.x; task < strips * N * grid.columns.windows.value; task += blockDim.x) {
    int rest = task;
    const int window = PopCoordinate(rest, grid.columns.windows), lane = rest % N;
    const int first = rest / N * width + grid.columns.Start(window);
    const int count = grid.columns.Length(window);
    S result = partials[lane][first];
    int place = kMax ? places[lane][first] : 0;
    for (int i = first + 1; i < first + count; ++i) {
      const S value = partials[lane][i];
      if (!kMax) result += value;
      if (kMax && (Beats(value, result) || (places[lane][i] < place && !Beats(result, value))))
        result = value, place = places[lane][i];
    }
    int image = first_strip + rest / N;
    const int row = PopCoordinate(image, grid.rows.windows);
    if (!kMax) result /= count * grid.rows.Length(row);
    const int64_t target =
        (int64_t{image} * N + lane) * grid.Windows() + (row * grid.columns.windows.value + window);
    y[target] = Narrow<T>(result);
    if (indices) indices[target] = place;
  }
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
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const auto launch = [&](auto planes) {
      constexpr int N = decltype(planes)::value;
      const AdaptiveGrid grid = AdaptiveGridOf(call.plan.geometry, 1, N);
      const int threads = CeilDiv(grid.strips_per_block * grid.columns.cells.value, kWarp) * kWarp;
      const auto kernel =
          call.plan.IsMax() ? ReduceColumns<T, N, true> : ReduceColumns<T, N, false>;
      kernel<<<CeilDiv(grid.strips, grid.strips_per_block), threads, 0, call.stream>>>(
          call.buffers.Input<T>(0), call.buffers.Output<T>(0), call.buffers.Output<int64_t>(1),
          grid);
    };
    constexpr Constant<sizeof(T) == 8 ? 1 : 4> many;
    call.plan.geometry.outer % many == 0 ? launch(many) : launch(Constant<1>{});
  });
  Check(cudaGetLastError());
}

}  // namespace

extern const Kernel<PoolPlan> kPoolAdaptiveRows{"adaptive_rows", RunRows, PoolPlan::kDense,
                                                CoversRows};

}  // namespace tfops::cuda
