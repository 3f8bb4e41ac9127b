// Stochastic pooling over a whole plane. A pick depends on the order of its sum, so a window has
// one thread, which keeps many loads in flight.
#include "cuda/stochastic/weighted_run.cuh"

namespace tfops::cuda {
namespace {

constexpr int kFewestCells = 16;
constexpr int kChunk = kWarp;
constexpr int kThreads = 64;  // Small blocks spread few windows over more multiprocessors.

struct Grid {
  Divisor<int> cells, inner;
  int windows;
};

// A site for the ops of ops/stochastic.h. With `kAdjacent` cells, as with channels first, a
// warp loads each of its windows together and hands the cells over through shared memory.
template <class T, bool kAdjacent, bool kLong = false>
class WholePlane : public Lanes<float, 1> {
 public:
  static constexpr bool kLongSums = kLong;

  struct Tap {
    Real value;
    int cell;
    TFOPS_KERNEL_CODE Real Load(const T*, float /*fill*/) const { return value; }
  };

  TFOPS_KERNEL_CODE WholePlane(const T* x, const Grid& grid)
      : grid_(grid), window_(blockIdx.x * kThreads + threadIdx.x) {
    int image = kAdjacent ? window_ - Lane() : window_;
    const int channel = kAdjacent ? 0 : PopCoordinate(image, grid.inner);
    x_ = x + int64_t{image} * grid.cells.value * grid.inner.value + channel;
  }

  // Over the warp, whose threads must all read the cells again if one does.
  static TFOPS_KERNEL_CODE bool Any(const Pack<bool, 1>& mask) { return __any_sync(~0u, mask[0]); }

  // Calls visit(first cell, weights), with zeros past the end. The whole warp must call it.
  template <class F>
  TFOPS_KERNEL_CODE void ForEachChunk(F&& visit) const {
    const int cells = grid_.cells.value, step = kAdjacent ? cells : grid_.inner.value;
#pragma unroll 1
    for (int first = 0; first < cells; first += kChunk) {
      const T* const source = Opaque(x_ + (kAdjacent ? first + Lane() : first * step));
      const int windows_left = grid_.windows - (window_ - Lane());
      const int count =
          kAdjacent ? (first + Lane() < cells ? windows_left : 0) : (IsReal() ? cells - first : 0);
      T loaded[kChunk];
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        loaded[i] = LoadPackIf<1>(i < count, source + i * step, T{})[0];
      }
      float weights[kChunk];
#pragma unroll
      for (int i = 0; i < kChunk; ++i) weights[i] = WeightOfCell(loaded[i]);
      if constexpr (kAdjacent) TransposeOverWarp(weights);
      visit(first, weights);
    }
  }

  template <class F>
  TFOPS_KERNEL_CODE void ForEachTap(F&& visit) const {
    ForEachChunk([&](int first, const float* weights) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) visit(Tap{Repeat<1>(weights[i]), first + i});
    });
  }

  template <class Element>
  TFOPS_KERNEL_CODE Real Load(const Element* tensor) const {
    return Widen(LoadPackIf<1>(IsReal(), tensor + window_, Element{}));
  }
  template <class Element>
  TFOPS_KERNEL_CODE void Store(Element* tensor, const Real& value) const {
    if (IsReal()) tensor[window_] = Narrow<Element>(value[0]);
  }
  template <class Offset>
  TFOPS_KERNEL_CODE void StoreCells(Offset* offsets, const Int& cell) const {
    if (IsReal()) offsets[window_] = static_cast<Offset>(cell[0]);
  }

 private:
  static TFOPS_KERNEL_CODE int Lane() { return threadIdx.x % kWarp; }
  TFOPS_KERNEL_CODE bool IsReal() const { return window_ < grid_.windows; }

  static TFOPS_KERNEL_CODE void TransposeOverWarp(float (&values)[kWarp]) {
    __shared__ float rows[kThreads][kWarp + 1];  // The odd length avoids bank conflicts.
#pragma unroll
    for (int i = 0; i < kWarp; ++i) rows[threadIdx.x - Lane() + i][Lane()] = values[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kWarp; ++i) values[i] = rows[threadIdx.x][i];
    __syncwarp();
  }

  const Grid& grid_;
  const int window_;
  const T* x_;
};

template <class T, class Offset, bool kAdjacent, bool kLong>
__global__ void __launch_bounds__(kThreads, 8)
    PickFromPlanes(const StochasticPool<T, Offset> op, const __grid_constant__ Grid grid) {
  op(WholePlane<T, kAdjacent, kLong>(op.x, grid));
}

// Writes each window's mean or, given a `dy`, its WindowTerms. One reading of the cells is
// enough, because their squares are in range as doubles.
template <class T, class Mean, bool kAdjacent>
__global__ void __launch_bounds__(kThreads, 8)
    MeansOfPlanes(const T* x, const T* dy, Mean* means, float* slopes,
                  const __grid_constant__ Grid grid) {
  const WholePlane<T, kAdjacent> plane(x, grid);
  double total = 0, squares = 0;
  plane.ForEachChunk([&](int, const float* weights) {
    const WeightedRun run = JoinCells<kChunk>(weights);
    total += run.total;
    squares += double{run.total} * run.mean;
  });
  const double inverse = total < FLT_MIN * double{kTotalScale} ? 0 : 1 / total;
  const double unit = dy && total > kHugeUnit<float> ? kHugeUnit<float> : 1;
  plane.Store(means, Repeat<1>(static_cast<float>(squares * inverse / (unit > 1 ? -unit : 1))));
  const auto slope = static_cast<float>(inverse * unit * kTotalScale);
  if (dy) plane.Store(slopes, plane.Load(dy) * Repeat<1>(slope));
}

// A thread writes N elements, which may lie in different windows.
template <class T, int N>
__global__ void __launch_bounds__(kBlockThreads)
    GradientOfPlanes(const T* x, const float* means, const float* slopes, T* dx, int elements,
                     const __grid_constant__ Grid grid) {
  const int first = ThreadIndex<int>() * N;
  if (first >= elements) return;
  const auto values = Widen(LoadPackIf<N>(true, x + first, T{}));
  StorePack(dx + first, Narrow<T>(Generate<N>([&](int i) {
              int place = first + i;
              const int channel = PopCoordinate(place, grid.inner);
              const int window = place / grid.cells * grid.inner.value + channel;
              const float share = WeightedMean{}.Share<Lanes<float, 1>>(
                  {Repeat<1>(__ldg(slopes + window)), Repeat<1>(__ldg(means + window))},
                  Repeat<1>(values[i]))[0];
              return values[i] > 0 ? share : 0;
            })));
}

template <class T, bool kAdjacent>
void LaunchOnPlanes(const CallOf<StochasticPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  const Grid grid{Divisor<int>(geometry.InputPlane()), Divisor<int>(geometry.inner),
                  static_cast<int>(geometry.OutputElements())};
  const auto launch = [&](auto kernel, auto... arguments) {
    kernel<<<CeilDiv(grid.windows, kThreads), kThreads, 0, call.stream>>>(arguments..., grid);
    Check(cudaGetLastError());
  };
  const T* const first = call.buffers.Input<T>(0);
  T* const result = call.buffers.Output<T>(0);
  if (call.plan.kind == StochasticPlan::kTraining) {
    return WithOffsetType(call.plan.offset_type, [&](auto tag) {
      using Offset = typename decltype(tag)::Type;
      using Pick = StochasticPool<T, Offset>;
      launch(HasLongSums<Pick>(geometry)
                 ? PickFromPlanes<T, Offset, kAdjacent, (Pick::kMostPlainTerms > 0)>
                 : PickFromPlanes<T, Offset, kAdjacent, false>,
             Pick{{}, first, call.buffers.Input<float>(1), result, call.buffers.Output<Offset>(1)});
    });
  }
  if (call.plan.kind == StochasticPlan::kInference) {
    return launch(MeansOfPlanes<T, T, kAdjacent>, first, nullptr, result, nullptr);
  }
  const T* const x = call.buffers.Input<T>(1);
  float *const means = static_cast<float*>(call.buffers.scratch), *slopes = means + grid.windows;
  launch(MeansOfPlanes<T, float, kAdjacent>, x, first, means, slopes);
  constexpr int kLanes = 4;
  const int elements = static_cast<int>(geometry.InputElements());
  const bool packed = call.plan.aligned && elements % kLanes == 0;
  Launch(packed ? GradientOfPlanes<T, kLanes> : GradientOfPlanes<T, 1>,
         packed ? elements / kLanes : elements, call.stream, x, means, slopes, result, elements,
         grid);
}

bool Covers(const StochasticPlan& plan) {
  const Geometry& geometry = plan.geometry;
  return plan.value_type != DType::kFloat64 && geometry.IsGlobal() &&
         geometry.InputPlane() >= kFewestCells && geometry.InputElements() < kIntRange &&
         geometry.InputPlane() * geometry.inner < kIntRange / (2 * kChunk);
}

void Run(const CallOf<StochasticPlan>& call) {
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) <= 4) {
      call.plan.geometry.inner == 1 ? LaunchOnPlanes<T, true>(call)
                                    : LaunchOnPlanes<T, false>(call);
    }
  });
}

}  // namespace

extern const Kernel<StochasticPlan> kStochasticGlobal{"global", Run, TFOPS_DENSE_WINDOW, Covers,
                                                      StochasticPlan::GeneralScratch};

}  // namespace tfops::cuda
