// LRN across channels for windows of up to 17, in one pass. ops/lrn.h has the formulas.
#include "cuda/device/launch.cuh"
#include "cuda/lrn/pixels.cuh"
#include "cuda/lrn/power.cuh"
#include "cuda/lrn/window_sums.cuh"

namespace tfops::cuda {
namespace {

constexpr int kWidestRadius = 8;

template <class T>
struct Arguments {
  const T* x;
  const T* dy;
  T* out;
  LrnParams<float> params;
  int before, after;
  int channels;
};

// ---- Channels last: a warp takes a run of the flat tensor, and lanes swap their edges. ----

struct FlatGrid {
  int64_t elements;
  Divisor<int> channels;
  bool aligned;
};

template <class T, int kRadius, bool kBackward>
struct FlatShape {
  static constexpr int N = 16 / sizeof(T);
  // The threads at each end of a warp that only supply their neighbours.
  static constexpr int kHalo = CeilDiv((kBackward ? 2 : 1) * kRadius, N);
  static constexpr int kPerWarp = (kWarp - 2 * kHalo) * N;
  static constexpr int kRuns = 2;  // To a warp, so that more loads are in flight.
  static constexpr int kPerBlock = kPerWarp * kRuns * (kBlockThreads / kWarp);
};

template <class T, int kRadius, bool kExact, bool kBackward>
__global__ void __launch_bounds__(kBlockThreads)
    AdjacentChannels(const Arguments<T> a, const FlatGrid grid) {
  using Shape = FlatShape<T, kRadius, kBackward>;
  constexpr int N = Shape::N;
  const int lane = threadIdx.x % kWarp;
  const int in_block =
      threadIdx.x / kWarp * Shape::kPerWarp * Shape::kRuns + (lane - Shape::kHalo) * N;
  const int64_t first = int64_t{blockIdx.x} * Shape::kPerBlock + in_block;
  int block = blockIdx.x;
  // `first`, give or take whole pixels, so that it fits an int and is not negative.
  const int position = PopCoordinate(block, grid.channels) * Shape::kPerBlock + in_block +
                       Shape::kHalo * N * a.channels;

  const auto is_whole = [&](int64_t start) {
    return start >= 0 && start + N <= grid.elements && (kExact || grid.aligned);
  };
  const auto load = [&](const T* tensor, int64_t start) {
    if (kExact || is_whole(start)) return LoadPackIf<N>(is_whole(start), tensor + start, T{});
    return Generate<N>([&](int i) {
      return LoadPackIf<1>(start >= 0 && start + i < grid.elements, tensor + start + i, T{})[0];
    });
  };
  Pack<T, N> xs[Shape::kRuns], dys[Shape::kRuns];
#pragma unroll
  for (int run = 0; run < Shape::kRuns; ++run) {
    xs[run] = load(a.x, first + run * Shape::kPerWarp);
    if constexpr (kBackward) dys[run] = load(a.dy, first + run * Shape::kPerWarp);
  }

#pragma unroll
  for (int run = 0; run < Shape::kRuns; ++run) {
    const auto channel = Generate<N>([&](int i) {
      int element = position + run * Shape::kPerWarp + (kExact ? 0 : i);
      return PopCoordinate(element, grid.channels);
    });
    const auto x = Widen(xs[run]);
    const auto powers = PowersOf(
        FlatSums<kRadius, kExact>(x * x, channel, a.before, a.after, a.channels), a.params);
    auto result = x * powers.factor;
    if constexpr (kBackward) {
      const auto dy = Widen(dys[run]);
      const auto cross = FlatSums<kRadius, kExact>(dy * (x * powers.factor_over_base), channel,
                                                   a.after, a.before, a.channels);
      result = dy * powers.factor + Repeat<N>(a.params.CrossFactor()) * x * cross;
    }
    const int64_t start = first + run * Shape::kPerWarp;
    const auto narrowed = Narrow<T>(result);
    if (lane < Shape::kHalo || lane >= kWarp - Shape::kHalo) continue;
    if (is_whole(start)) {
      StorePack(a.out + start, narrowed);
    } else if (!kExact) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (start + i < grid.elements) a.out[start + i] = narrowed[i];
      }
    }
  }
}

template <class T, int kRadius, bool kExact, bool kBackward>
void LaunchAdjacent(const Arguments<T>& arguments, const CallOf<LrnPlan>& call) {
  constexpr int kPerBlock = FlatShape<T, kRadius, kBackward>::kPerBlock;
  const int64_t elements = call.plan.geometry.InputElements();
  const FlatGrid grid{elements, Divisor<int>(arguments.channels), call.plan.aligned};
  Launch(AdjacentChannels<T, kRadius, kExact, kBackward>,
         CeilDiv<int64_t>(elements, kPerBlock) * kBlockThreads, call.stream, arguments, grid);
}

// ---- Channels first: a thread sweeps along the channels of a few pixels. ----

struct StridedGrid {
  Divisor<int> packs;     // In a plane.
  Divisor<int> segments;  // Of the channels, if there are too few pixels to fill the GPU.
  int segment;
  int pixels;
  int threads;
};

template <class T, int kRadius, bool kExact, bool kBackward, class Pixels, bool kClassic,
          int N = Pixels::kLanes>
__global__ void __launch_bounds__(kBlockThreads, !kExact                       ? 1
                                                 : N > 1                       ? 2
                                                 : sizeof(T) == 2 && kBackward ? 3
                                                                               : 4)
    StridedChannels(Arguments<T> a, const StridedGrid grid) {
  // With no branch on the exponent, the work on a batch's channels overlaps.
  if constexpr (kClassic) a.params.exponent = Exponent::kThreeQuarters;
  constexpr int kLag = (kBackward ? 2 : 1) * kRadius;  // From loading a channel to its result.
  // Channels loaded at once.
  constexpr int kBatch = N > 2 ? 4 : sizeof(T) != 2 || !kExact ? 8 : N == 2 && kBackward ? 10 : 14;
  // Spare threads repeat the last one, since all must reach the barrier.
  const int thread = ThreadIndex<int>(), wanted = thread - (thread / kWarp + 1) * Pixels::kHalo;
  int index = Max(Min(wanted, grid.threads - 1), 0);
  const bool stores =
      Pixels::kHalo == 0 || (thread % kWarp >= Pixels::kHalo && wanted < grid.threads);
  const int pixel = PopCoordinate(index, grid.packs) * N;
  const Pixels own{pixel, grid.pixels};
  const int begin = PopCoordinate(index, grid.segments) * grid.segment;
  const int end = Min(begin + grid.segment, a.channels);
  const int last_stored = stores ? end : 0;
  const int last_loaded = Min(end + kLag, a.channels);
  const int64_t image = int64_t{index} * a.channels * grid.pixels + pixel;
  const T* const x = Opaque(a.x + image);
  const T* const dy = Opaque(a.dy + (kBackward ? image : 0));
  T* const out = Opaque(a.out + image);

  Recent<kRadius, kExact, N> xs, crosses, directs;
  const int skipped = grid.segments.value == 1 ? kLag : 0;
  for (int step = skipped; step < grid.segment + 2 * kLag; step += kBatch) {
    const int first = begin - kLag + step;
    // Warps that drifted apart would each fetch the cache lines that they share.
    __syncthreads();
    Pack<T, N> new_x[kBatch], new_dy[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int channel = first + i, centre = channel - kRadius;
      new_x[i] =
          own.LoadIf(channel >= 0 && channel < last_loaded, x + channel * grid.pixels, i % 2);
      if constexpr (kBackward) {
        new_dy[i] =
            own.LoadIf(centre >= Max(begin - kRadius, 0) && centre < Min(end + kRadius, a.channels),
                       dy + centre * grid.pixels, i % 2);
      }
    }
    if constexpr (N > 1) {
      // Between them, neighbouring threads touch every sector of the next batch.
      const int later = first + kBatch + threadIdx.x % kBatch;
      const bool fetches = later >= kRadius && later < last_loaded;
      PrefetchIf(fetches, x + later * grid.pixels);
      if constexpr (kBackward) PrefetchIf(fetches, dy + (later - kRadius) * grid.pixels);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      xs.Push(Widen(new_x[i]));
      const auto powers = PowersOf(xs.template SumAroundCentre<true>(a.before, a.after), a.params);
      auto result = xs.values[kRadius] * powers.factor;
      if constexpr (kBackward) {
        const int centre = first + i - kRadius;
        const auto gradient = Widen(new_dy[i]);
        const auto cross = gradient * (xs.values[kRadius] * powers.factor_over_base);
        // Past the ends the base may be zero, and its power infinite.
        crosses.Push(centre >= 0 && centre < a.channels ? cross : Repeat<N>(0.0f));
        directs.Push(gradient * powers.factor);
        result = directs.values[kRadius] +
                 Repeat<N>(a.params.CrossFactor()) * xs.values[0] *
                     crosses.template SumAroundCentre<false>(a.after, a.before);
      }
      const int channel = first + i - kLag;
      own.StoreIf(channel >= begin && channel < last_stored, out + channel * grid.pixels, i % 2,
                  result);
    }
  }
}

template <class T, int kRadius, bool kExact, bool kBackward, class Pixels, bool kClassic = false>
void LaunchStrided(const Arguments<T>& arguments, const CallOf<LrnPlan>& call) {
  constexpr int N = Pixels::kLanes;
  // Several waves of threads, so that the last, partial one costs little.
  constexpr int64_t kThreadsWanted = 1 << 23;
  constexpr int64_t kTooFewSweeps = 1 << 14;
  const Geometry& geometry = call.plan.geometry;
  const int64_t packs = CeilDiv<int64_t>(geometry.inner, N), sweeps = geometry.outer * packs;
  // A segment's ends are loaded twice, but in a short sweep unaligned blocks drift less far apart.
  const bool drifts = sizeof(T) == 4 && geometry.inner % 8 != 0;
  const int64_t shortest = kRadius * (sweeps < kTooFewSweeps ? 4 : drifts ? 12 : N > 1 ? 48 : 24);
  const int64_t segments =
      Max<int64_t>(Min(CeilDiv(kThreadsWanted, sweeps), arguments.channels / shortest), 1);
  constexpr int kEven = Pixels::kHalo + 1;  // A straddling batch starts at an even channel.
  const StridedGrid grid{
      Divisor<int>(packs), Divisor<int>(segments),
      static_cast<int>(CeilDiv<int64_t>(arguments.channels, segments * kEven) * kEven),
      static_cast<int>(geometry.inner), static_cast<int>(sweeps * segments)};
  Launch(StridedChannels<T, kRadius, kExact, kBackward, Pixels, kClassic>,
         CeilDiv<int64_t>(grid.threads, kWarp - Pixels::kHalo) * kWarp, call.stream, arguments,
         grid);
}

template <class T, bool kBackward>
void LaunchBest(const Arguments<T>& a, const CallOf<LrnPlan>& call) {
  const int64_t pixels = call.plan.geometry.inner;
  const int radius = Max(a.before, a.after);
  const bool exact = a.before == a.after && (radius == 1 || radius == 2);
  if (pixels == 1) {
    if (exact && call.plan.aligned && a.channels % (16 / sizeof(T)) == 0) {
      return radius == 1 ? LaunchAdjacent<T, 1, true, kBackward>(a, call)
                         : LaunchAdjacent<T, 2, true, kBackward>(a, call);
    }
    if (radius <= 2) return LaunchAdjacent<T, 2, false, kBackward>(a, call);
    if (radius <= 4) return LaunchAdjacent<T, 4, false, kBackward>(a, call);
    return LaunchAdjacent<T, kWidestRadius, false, kBackward>(a, call);
  }
  using One = AlignedPixels<T, 1>;
  using Four = AlignedPixels<T, 4>;
  const bool wide = call.plan.aligned && pixels % 4 == 0;
  if (exact && radius == 2 && a.params.exponent == Exponent::kThreeQuarters) {
    if constexpr (sizeof(T) == 2) {
      if (call.plan.aligned && pixels % 2 == 1 && a.channels % 2 == 0) {
        return LaunchStrided<T, 2, true, kBackward, StraddlingPixels<T>, true>(a, call);
      }
    }
    return wide ? LaunchStrided<T, 2, true, kBackward, Four, true>(a, call)
                : LaunchStrided<T, 2, true, kBackward, One, true>(a, call);
  }
  if (exact && wide) {
    return radius == 1 ? LaunchStrided<T, 1, true, kBackward, Four>(a, call)
                       : LaunchStrided<T, 2, true, kBackward, Four>(a, call);
  }
  if (exact && radius == 2) return LaunchStrided<T, 2, true, kBackward, One>(a, call);
  if (radius <= 2) return LaunchStrided<T, 2, false, kBackward, One>(a, call);
  if (radius <= 4) return LaunchStrided<T, 4, false, kBackward, One>(a, call);
  LaunchStrided<T, kWidestRadius, false, kBackward, One>(a, call);
}

bool Covers(const LrnPlan& plan) {
  constexpr int64_t kMostAdjacentChannels = 1 << 16;  // Keeps a thread's position within an int.
  const Geometry& geometry = plan.geometry;
  const Axis& axis = geometry.axes[2];
  if (plan.within_channel || plan.value_type == DType::kFloat64 ||
      Max(axis.before, axis.after) > kWidestRadius) {
    return false;
  }
  if (geometry.inner == 1) return axis.input <= kMostAdjacentChannels;
  return (axis.input + 4 * kWidestRadius) * geometry.inner < kIntRange &&
         geometry.outer * geometry.inner < kIntRange / 2;
}

void Run(const CallOf<LrnPlan>& call) {
  const Axis& axis = call.plan.geometry.axes[2];
  const bool backward = call.plan.kind == LrnPlan::kGrad;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (sizeof(T) <= 4) {
      const Arguments<T> arguments{call.buffers.Input<T>(backward), call.buffers.Input<T>(0),
                                   call.buffers.Output<T>(0),       call.plan.ParamsAs<float>(),
                                   static_cast<int>(axis.before),   static_cast<int>(axis.after),
                                   static_cast<int>(axis.input)};
      backward ? LaunchBest<T, true>(arguments, call) : LaunchBest<T, false>(arguments, call);
    }
  });
}

}  // namespace

extern const Kernel<LrnPlan> kLrnAcross{"across", Run, LrnPlan::kPlain, Covers};

}  // namespace tfops::cuda
