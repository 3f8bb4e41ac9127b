// The gradients of adaptive pooling that shrinks both axes.
#include "cuda/device/special_functions.cuh"
#include "cuda/device/staging.cuh"
#include "cuda/pool/adaptive.cuh"

namespace tfops::cuda {
namespace {

// The shared memory that a block may take, and that it fills if its planes are small.
constexpr int64_t kMostStagedBytes = 48 << 10, kUsualStagedBytes = 16 << 10;

// A thread loads the two windows over its column, and writes the rows up to the next row of
// windows. Only its first row can also lie in the row of windows before. It calls
// store(image, element of the image, values).
template <class T, int N, bool kPlanes, bool kMax, class F>
TFOPS_KERNEL_CODE void SpreadColumn(const T* dy, const int64_t* indices, const AdaptiveGrid& grid,
                                    int image, F&& store) {
  using V = Lanes<ComputeType<T>, N>;
  const int channel = kPlanes ? 0 : PopCoordinate(image, grid.packs) * N;
  const int inner = kPlanes ? 1 : grid.packs.value * N;
  const int column = PopCoordinate(image, grid.columns.cells), width = grid.columns.cells.value;
  if (image >= grid.strips) return;
  const int own_row = PopCoordinate(image, grid.rows.windows);
  const int own_column = grid.columns.LastOver(column);
  const bool shares_column = grid.columns.InEarlier(column, own_column);
  const int begin = grid.rows.Start(own_row), end = grid.rows.Start(own_row + 1);
  const int64_t first_window = int64_t{image} * (kPlanes ? N : inner) * grid.Windows() + channel;

  struct Window {
    typename V::Real gradient;
    typename V::Int pick;
  };
  const auto load = [&](bool real, int row, int at) {
    const auto lanes = [&](const auto* tensor, auto fill) {
      tensor += first_window + (row * grid.columns.windows.value + at) * inner;
      if constexpr (kPlanes) {
        return LoadPlanesIf<N>(real, tensor, grid.Windows(), fill);
      } else {
        return LoadPackIf<N>(real, tensor, fill);
      }
    };
    Window loaded{Widen(lanes(dy, T{})), {}};
    if constexpr (kMax) {
      const auto picks = lanes(indices, int64_t{0});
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
  for (int row = begin; row < end;) {
    store(image, (row * width + column) * inner + channel, Narrow<T>(sum));
    ++row, sum = share(own, row) + share(left, row);
  }
}

template <class T, int N, bool kMax>
__global__ void __launch_bounds__(kBlockThreads)
    SpreadDown(const T* dy, const int64_t* indices, T* dx,
               const __grid_constant__ AdaptiveGrid grid) {
  SpreadColumn<T, N, false, kMax>(
      dy, indices, grid, ThreadIndex<int>(), [&](int image, int element, const Pack<T, N>& values) {
        StorePack(dx + int64_t{image} * (grid.Cells() * grid.packs.value * N) + element, values);
      });
}

// A block takes whole planes, and writes them through shared memory. Written directly, several
// planes at once take twice as long as one at a time.
template <class T, int N, bool kMax>
__global__ void __launch_bounds__(kBlockThreads)
    SpreadOverPlanes(const T* dy, const int64_t* indices, T* dx,
                     const __grid_constant__ AdaptiveGrid grid) {
  const int first_strip = blockIdx.x * grid.strips_per_block, width = grid.columns.cells.value;
  const int end_strip = Min(first_strip + grid.strips_per_block, grid.strips);
  const int first_image = first_strip / grid.rows.windows, image_cells = N * grid.Cells();
  const int64_t begin = int64_t{first_image} * image_cells;
  const BlockOutput<T, true> output(dx, begin, true, begin,
                                    int64_t{end_strip / grid.rows.windows} * image_cells, 0);
  for (int task = first_strip * width + threadIdx.x; task < end_strip * width; task += blockDim.x) {
    SpreadColumn<T, N, true, kMax>(
        dy, indices, grid, task, [&](int image, int element, const Pack<T, N>& values) {
#pragma unroll
          for (int i = 0; i < N; ++i) {
            output.StoreIf(true, (image - first_image) * image_cells + i * grid.Cells() + element,
                           Pack<T, 1>{values[i]});
          }
        });
  }
  output.Flush();
}

bool CoversGrad(const PoolPlan& plan) {
  return (plan.kind == PoolPlan::kAverageGrad || plan.kind == PoolPlan::kGradFromOffsets) &&
         Shrinks(plan);
}

void RunGrad(const CallOf<PoolPlan>& call) {
  const bool maximum = call.plan.kind == PoolPlan::kGradFromOffsets;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const Geometry& geometry = call.plan.geometry;
    const T* const dy = call.buffers.Input<T>(0);
    const int64_t* const indices = call.buffers.Input<int64_t>(1);
    T* const dx = call.buffers.Output<T>(0);
    constexpr int kPlanes = 8 / sizeof(T);
    const int64_t image_bytes = kPlanes * geometry.InputPlane() * sizeof(T);
    if (geometry.inner == 1 && geometry.outer % kPlanes == 0 &&
        StagingBytes(image_bytes) <= kMostStagedBytes) {
      AdaptiveGrid grid = AdaptiveGridOf(geometry, 1, kPlanes);
      const int images = Max<int64_t>(kUsualStagedBytes / image_bytes, 1);
      grid.strips_per_block = images * grid.rows.windows.value;
      const auto kernel =
          maximum ? SpreadOverPlanes<T, kPlanes, true> : SpreadOverPlanes<T, kPlanes, false>;
      kernel<<<CeilDiv(grid.strips, grid.strips_per_block), kBlockThreads,
               StagingBytes(images * image_bytes), call.stream>>>(dy, indices, dx, grid);
      return Check(cudaGetLastError());
    }
    const auto launch = [&](auto lanes) {
      constexpr int N = decltype(lanes)::value;
      const AdaptiveGrid grid = AdaptiveGridOf(geometry, N, 1);
      Launch(maximum ? SpreadDown<T, N, true> : SpreadDown<T, N, false>,
             grid.strips * grid.columns.cells.value * grid.packs.value, call.stream, dy, indices,
             dx, grid);
    };
    constexpr Constant<Min<int>(16 / sizeof(T), 4)> wide;
    call.plan.aligned&& call.plan.geometry.inner % wide == 0 ? launch(wide) : launch(Constant<1>{});
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolAdaptiveGrad{"adaptive_grad", RunGrad, PoolPlan::kDense,
                                                CoversGrad};

}  // namespace tfops::cuda
