// LRN within a channel for windows of up to 9 x 9, in one pass. ops/lrn.h has the formulas.
//
// A warp holds consecutive columns, of one image after another, and sweeps down their rows. The
// threads at its ends only supply their neighbours.
#include "cuda/device/launch.cuh"
#include "cuda/device/memory.cuh"
#include "cuda/lrn/power.cuh"
#include "cuda/lrn/window_sums.cuh"

namespace tfops::cuda {
namespace {

constexpr int kWidestRadius = 4;

struct Grid {
  BasicAxis<int> rows, columns;
  Divisor<int> packs;     // Along the inner axis.
  Divisor<int> segments;  // Of the rows, if there are too few columns to fill the GPU.
  Divisor<int> width;
  int segment;
  int inner;
  int all_columns;
};

template <class T, int kRadius, bool kBackward, int N>
__global__ void __launch_bounds__(kBlockThreads)
    SweepRows(const T* x, const T* dy, T* out, const LrnParams<float> params,
              const __grid_constant__ Grid grid) {
  constexpr int kLag = (kBackward ? 2 : 1) * kRadius;  // From loading a row to its result.
  constexpr int kBatch = N == 1 ? 4 : 2;               // Rows loaded at once.
  const int lane = threadIdx.x % kWarp;
  int warp = blockIdx.x * (kBlockThreads / kWarp) + threadIdx.x / kWarp;
  const int channel = PopCoordinate(warp, grid.packs) * N;
  const int begin = PopCoordinate(warp, grid.segments) * grid.segment;
  const int height = grid.rows.input, end = Min(begin + grid.segment, height);
  const int place = warp * (kWarp - 2 * kLag) + lane - kLag;
  const bool real = place >= 0 && place < grid.all_columns;
  const bool writes = real && lane >= kLag && lane < kWarp - kLag;
  int image = real ? place : 0;
  const auto column = Repeat<1>(PopCoordinate(image, grid.width));
  const int pitch = grid.width.value * grid.inner;
  const int64_t top = int64_t{image} * height * pitch + column[0] * grid.inner + channel;
  x = Opaque(x + top), dy = Opaque(dy + top), out = Opaque(out + top);

  const auto across = [&](const Pack<float, N>& own, int before, int after) {
    return Generate<N>([&](int i) {
      return FlatSums<kRadius, false>(Repeat<1>(own[i]), column, before, after,
                                      grid.width.value)[0];
    });
  };
  const auto load = [&](const T* tensor, int row, int halo) {
    const bool needed = real && row >= Max(begin - halo, 0) && row < Min(end + halo, height);
    return LoadPackIf<N>(needed, tensor + row * pitch, T{});
  };
  Recent<kRadius, false, N> xs, squares, crosses, directs;
  for (int first = Max(begin - kLag, 0); first < end + kLag; first += kBatch) {
    Pack<T, N> new_x[kBatch], new_dy[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      new_x[i] = load(x, first + i, kLag);
      if constexpr (kBackward) new_dy[i] = load(dy, first + i - kRadius, kRadius);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto value = Widen(new_x[i]);
      xs.Push(value);
      squares.Push(across(value * value, grid.columns.before, grid.columns.after));
      const auto powers = PowersOf(
          squares.template SumAroundCentre<false>(grid.rows.before, grid.rows.after), params);
      auto result = xs.values[kRadius] * powers.factor;
      if constexpr (kBackward) {
        const int centre = first + i - kRadius;
        const auto gradient = Widen(new_dy[i]);
        const auto cross = across(gradient * (xs.values[kRadius] * powers.factor_over_base),
                                  grid.columns.after, grid.columns.before);
        // Past the ends the base may be zero, and its power infinite.
        crosses.Push(centre >= 0 && centre < height ? cross : Repeat<N>(0.0f));
        directs.Push(gradient * powers.factor);
        result = directs.values[kRadius] +
                 Repeat<N>(params.CrossFactor()) * xs.values[0] *
                     crosses.template SumAroundCentre<false>(grid.rows.after, grid.rows.before);
      }
      const int row = first + i - kLag;
      StorePackIf(writes && row >= begin && row < end, out + row * pitch, Narrow<T>(result));
    }
  }
}

template <class T, int kRadius, int N>
void LaunchSweeps(const CallOf<LrnPlan>& call) {
  constexpr int64_t kWarpsWanted = 1 << 15;
  const Geometry& geometry = call.plan.geometry;
  const bool backward = call.plan.kind == LrnPlan::kGrad;
  const int64_t height = geometry.axes[1].input, width = geometry.axes[2].input;
  const int lag = (backward ? 2 : 1) * kRadius;
  const int64_t sweeps =
      CeilDiv<int64_t>(geometry.outer * width, kWarp - 2 * lag) * geometry.inner / N;
  const int64_t segments = Max<int64_t>(Min(CeilDiv(kWarpsWanted, sweeps), height / (12 * lag)), 1);
  const Grid grid{AxisAs<int>(geometry.axes[1]),
                  AxisAs<int>(geometry.axes[2]),
                  Divisor<int>(geometry.inner / N),
                  Divisor<int>(segments),
                  Divisor<int>(width),
                  static_cast<int>(CeilDiv(height, segments)),
                  static_cast<int>(geometry.inner),
                  static_cast<int>(geometry.outer * width)};
  Launch(backward ? SweepRows<T, kRadius, true, N> : SweepRows<T, kRadius, false, N>,
         sweeps * segments * kWarp, call.stream, call.buffers.Input<T>(backward),
         call.buffers.Input<T>(0), call.buffers.Output<T>(0), call.plan.ParamsAs<float>(), grid);
}

int64_t Radius(const Geometry& geometry) {
  const Axis &rows = geometry.axes[1], &columns = geometry.axes[2];
  return Max(Max(rows.before, rows.after), Max(columns.before, columns.after));
}

template <class T, int N>
void LaunchWithRadius(const CallOf<LrnPlan>& call) {
  const int64_t radius = Radius(call.plan.geometry);
  if (radius <= 1) return LaunchSweeps<T, 1, N>(call);
  if (radius == 2) return LaunchSweeps<T, 2, N>(call);
  if constexpr (sizeof(T) == 4) {
    if (radius == 3) return LaunchSweeps<T, 3, N>(call);
  }
  LaunchSweeps<T, kWidestRadius, N>(call);
}

bool Covers(const LrnPlan& plan) {
  const Geometry& geometry = plan.geometry;
  const int64_t pitch = geometry.axes[2].input * geometry.inner;
  return plan.within_channel && plan.value_type != DType::kFloat64 &&
         Radius(geometry) <= kWidestRadius &&
         (geometry.axes[1].input + 4 * kWidestRadius) * pitch < kIntRange &&
         geometry.outer * pitch < kIntRange / 2;
}

void Run(const CallOf<LrnPlan>& call) {
  const bool packed = call.plan.aligned && call.plan.geometry.inner % 4 == 0;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) <= 4)
      packed ? LaunchWithRadius<T, 4>(call) : LaunchWithRadius<T, 1>(call);
  });
}

}  // namespace

extern const Kernel<LrnPlan> kLrnWithin{"within", Run, LrnPlan::kPlain, Covers};

}  // namespace tfops::cuda
