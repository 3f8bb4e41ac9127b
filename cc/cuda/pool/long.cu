// Max and average pooling over long rows, as in global pooling: several threads share a window.
#include "cuda/window/site.cuh"
#include "ops/pool.h"

namespace tfops::cuda {
namespace {

constexpr int kShortestRow = 16;
constexpr int kUnroll = 4;

struct Grid {
  BasicAxis<int> axes[kAxes];
  Divisor<int> outputs[kAxes];
  Divisor<int> inner;
  int64_t image;
  int windows;
  int log_parts;        // Each window is shared by 2^log_parts threads,
  bool parts_adjacent;  // which are neighbours if the window's cells are.
  bool count_padding;
};

template <class S>
struct Partial {
  S value;
  int cell;
};

// `offsets` may be null; `wide` says that they are int64.
template <class T, bool kMax>
__global__ void __launch_bounds__(kBlockThreads)
    SharedWindows(const T* x, T* y, void* offsets, bool wide, const __grid_constant__ Grid grid) {
  using S = ComputeType<T>;
  __shared__ Partial<S> partials[kBlockThreads];
  const int thread = threadIdx.x;
  const int parts = 1 << grid.log_parts;
  const int per_block = kBlockThreads >> grid.log_parts;
  const int part = grid.parts_adjacent ? thread & (parts - 1) : thread / per_block;
  const int slot = grid.parts_adjacent ? thread >> grid.log_parts : thread & (per_block - 1);
  const int window = static_cast<int>(blockIdx.x) * per_block + slot;

  int index = Min(window, grid.windows - 1);
  const int channel = PopCoordinate(index, grid.inner);
  Reach<int> reach[kAxes];
  int divisor = 1;
#pragma unroll
  for (int a = kAxes - 1; a >= 0; --a) {
    const int position = PopCoordinate(index, grid.outputs[a]);
    reach[a] = CellsOf(grid.axes[a], position);
    divisor *= CountedCells(grid.axes[a], position, grid.count_padding);
  }
  x += index * grid.image + channel;

  const auto row_cell = [&](int d, int h) {
    return ((reach[0].cell + d) * grid.axes[1].length + reach[1].cell + h) * grid.axes[2].length +
           reach[2].cell;
  };
  const S neutral = kMax ? -INFINITY : 0;
  Partial<S> own{neutral, row_cell(0, 0)};
  Sum<Lanes<S, 1>, true, kMostPlainTerms> sum;
  for (int d = 0; d < reach[0].count; ++d) {
    for (int h = 0; h < reach[1].count; ++h) {
      const int row = (reach[0].first + d) * grid.axes[1].input + reach[1].first + h;
      const T* const cells = x + (row * grid.axes[2].input + reach[2].first) * grid.inner.value;
      for (int first = part; first < reach[2].count; first += kUnroll * parts) {
        const auto values = Generate<kUnroll>([&](int i) {
          const int w = first + i * parts;
          return Widen(LoadPackIf<1>(w < reach[2].count, cells + int64_t{w} * grid.inner.value,
                                     FillValue<T>(neutral))[0]);
        });
        if constexpr (kMax) {
#pragma unroll
          for (int i = 0; i < kUnroll; ++i) {
            if (Beats(values[i], own.value)) own = {values[i], row_cell(d, h) + first + i * parts};
          }
        } else {
          sum.Add(Repeat<1>((values[0] + values[1]) + (values[2] + values[3])));
        }
      }
    }
  }
  if (!kMax) own.value = sum.Total()[0];

  // A fixed tree, so that the result repeats bit for bit.
  const int part_pitch = grid.parts_adjacent ? 1 : per_block;
  for (int half = parts / 2; half > 0; half /= 2) {
    if (part >= half && part < 2 * half) partials[thread] = own;
    __syncthreads();
    if (part >= half) continue;
    const Partial<S> other = partials[thread + half * part_pitch];
    if constexpr (kMax) {
      const bool tied = !Beats(own.value, other.value);
      if (Beats(other.value, own.value) || (tied && other.cell < own.cell)) own = other;
    } else {
      own.value += other.value;
    }
  }
  if (part > 0 || window >= grid.windows) return;
  y[window] = Narrow<T>(kMax ? own.value : own.value / static_cast<S>(divisor));
  if (offsets && wide) static_cast<int64_t*>(offsets)[window] = own.cell;
  if (offsets && !wide) static_cast<std::uint8_t*>(offsets)[window] = own.cell;
}

// As many threads to a window as keep each busy and the loads coalesced, but no more than fill a
// GPU unless the cells are adjacent, when a lone thread's loads would not coalesce at all.
int LogParts(const Geometry& geometry) {
  constexpr int64_t kThreadsThatFillAGpu = 1 << 19;
  const int64_t row = geometry.LongestReach<Direction::kForward>(2);
  const int64_t windows = geometry.OutputElements();
  const bool scattered = geometry.inner < 8 && geometry.axes[2].stride >= 8;
  int log_parts = 0;
  for (int parts = 2; parts <= kBlockThreads && parts * kUnroll <= row; parts *= 2, ++log_parts) {
    if (kBlockThreads / parts < Min<int64_t>(geometry.inner, 8)) break;
    if (windows * parts > 2 * kThreadsThatFillAGpu && !(scattered && parts <= 32)) break;
  }
  return log_parts;
}

bool Covers(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  return (plan.IsMax() || plan.kind == PoolPlan::kAverage) && geometry.IsDense() &&
         geometry.LongestReach<Direction::kForward>(2) >= kShortestRow && ImageFitsInt(geometry) &&
         geometry.OutputElements() < kIntRange;
}

void Run(const CallOf<PoolPlan>& call) {
  const PoolPlan& plan = call.plan;
  const Geometry& geometry = plan.geometry;
  Grid grid;
  for (int a = 0; a < kAxes; ++a) {
    grid.axes[a] = AxisAs<int>(geometry.axes[a]);
    grid.outputs[a] = Divisor<int>(geometry.axes[a].output);
  }
  grid.inner = Divisor<int>(geometry.inner);
  grid.image = geometry.InputPlane() * geometry.inner;
  grid.windows = static_cast<int>(geometry.OutputElements());
  grid.log_parts = LogParts(geometry);
  grid.parts_adjacent = geometry.inner == 1;
  grid.count_padding = plan.count_include_pad;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    Launch(plan.IsMax() ? SharedWindows<T, true> : SharedWindows<T, false>,
           int64_t{grid.windows} << grid.log_parts, call.stream, call.buffers.Input<T>(0),
           call.buffers.Output<T>(0), call.buffers.Output<void>(1),
           plan.offset_type == DType::kInt64, grid);
  });
}

}  // namespace

extern const Kernel<PoolPlan> kPoolLong{"long", Run, PoolPlan::kDense, Covers};

}  // namespace tfops::cuda
