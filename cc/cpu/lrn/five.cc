// LRN as the classic nets have it: float32, five channels, and beta 0.75. Each pass is one loop, so
// that memory is never idle. The results are those of across.cc, bit for bit.
#include "cpu/lrn/channel.h"
#include "cpu/lrn/power.h"
#include "cpu/simd/shuffle.h"
#include "cpu/workspace.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

using V = Simd<float>;
using Real = V::Real;
constexpr int kLanes = V::kLanes;
constexpr int64_t kAhead = 1024;
constexpr int64_t kLongestRun = 1024;  // Of pixels, with channels first.
constexpr int64_t kCyclesPerElement = 2;

struct Pass {
  const float *x, *dy;
  float* out;
  LrnParams<float> params;

  TFOPS_INLINE Powers<Real> PowersFor(Real squares) const {
    return PowersOf<float>(squares, {params.scale, 0.75f, params.k, 1, Exponent::kThreeQuarters});
  }
};

// Three successive vectors of the flat tensor.
struct Neighbours {
  Real earlier = {}, own = {}, later = {};

  TFOPS_INLINE void Push(Real next) { earlier = own, own = later, later = next; }

  TFOPS_INLINE Real Sum(const Channel<float>& channel) const {
    const V::Int to_end = channel.count - channel.index;
    Real sum = own;
    sum = channel.index > 0 ? sum + Shuffle<From<kLanes - 1>>(earlier, own) : sum;
    sum = channel.index > 1 ? sum + Shuffle<From<kLanes - 2>>(earlier, own) : sum;
    sum = to_end > 1 ? sum + Shuffle<From<1>>(own, later) : sum;
    return to_end > 2 ? sum + Shuffle<From<2>>(own, later) : sum;
  }
};

// Channels last: elements [0, count) are whole pixels. The gradient's result lags a vector more.
template <bool kBackward>
void Stream(const Pass pass, int64_t count, int64_t channels) {
  constexpr int kLag = kBackward ? kLanes : 0;
  Channel<float> channel(0, channels), earlier_channel = channel;
  Neighbours squares, crosses;
  Real value = V::Load(pass.x, static_cast<int>(Min<int64_t>(count, kLanes)));
  Real earlier_value = {}, earlier_direct = {};
  squares.Push(value * value);
  const auto step = [&](int64_t i, auto lanes_at) TFOPS_LAMBDA {
    PrefetchAhead(pass.x + i, kAhead), PrefetchAhead(pass.out + i, kAhead);
    const Real next = V::Load(pass.x + i + kLanes, lanes_at(i + kLanes));
    squares.Push(next * next);
    const auto powers = pass.PowersFor(squares.Sum(channel));
    if constexpr (kBackward) {
      PrefetchAhead(pass.dy + i, kAhead);
      const Real gradient = V::Load(pass.dy + i, lanes_at(i));
      crosses.Push(gradient * (value * powers.factor_over_base));
      const Real cross = pass.params.CrossFactor() * earlier_value * crosses.Sum(earlier_channel);
      if (i > 0) V::Store(pass.out + i - kLanes, earlier_direct + cross, lanes_at(i - kLanes));
      earlier_value = value, earlier_direct = gradient * powers.factor, earlier_channel = channel;
    } else {
      V::Store(pass.out + i, value * powers.factor, lanes_at(i));
    }
    value = next;
    channel.Advance();
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += kLanes) step(i, [](int64_t) { return kLanes; });
  for (; i < count + kLag; i += kLanes) {
    step(i, [&](int64_t at) {
      return static_cast<int>(Min<int64_t>(Max<int64_t>(count - at, 0), kLanes));
    });
  }
}

// Channels first: a run of pixels, channel by channel. `rows` holds seven of kLongestRun floats:
// one of zeros, and the gradient's terms for the last few channels.
template <bool kBackward>
void Sweep(const Pass pass, int64_t pixels, int64_t channels, int64_t stride, float* rows) {
  const auto row_of = [&](const float* tensor, int64_t channel) TFOPS_LAMBDA {
    return channel >= 0 && channel < channels ? tensor + channel * stride : rows;
  };
  const auto cross_of = [&](int64_t channel) TFOPS_LAMBDA {
    return rows + (channel >= 0 ? 1 + channel % 4 : 0) * kLongestRun;
  };
  for (int64_t c = 0; c < channels + 2 * kBackward; ++c) {
    const float* const xs[] = {row_of(pass.x, c - 2), row_of(pass.x, c - 1), row_of(pass.x, c),
                               row_of(pass.x, c + 1), row_of(pass.x, c + 2)};
    const float* const crosses[] = {cross_of(c - 4), cross_of(c - 3), cross_of(c - 2),
                                    cross_of(c - 1)};
    const float* const dy = kBackward ? row_of(pass.dy, c) : nullptr;
    float *const own_cross = cross_of(c), *const direct = rows + (5 + c % 2) * kLongestRun;
    float* const out = pass.out + Max<int64_t>(c - 2 * kBackward, 0) * stride;
    ForEachVector<kLanes>(pixels, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      PrefetchAhead(xs[4] + i, stride), PrefetchAhead(out + i, stride);
      Real values[5], squares = {};
#pragma GCC unroll 5
      for (int j = 0; j < 5; ++j)
        values[j] = V::Load(xs[j] + i, lanes), squares += values[j] * values[j];
      const auto powers = pass.PowersFor(squares);
      if constexpr (!kBackward) return V::Store(out + i, values[2] * powers.factor, lanes);
      PrefetchAhead(dy + i, stride);
      const Real gradient = V::Load(dy + i, lanes);
      // Past the end the base may be zero, and its power infinite.
      const Real cross = c < channels ? gradient * (values[2] * powers.factor_over_base) : Real{};
      Real sum = {};
#pragma GCC unroll 4
      for (const float* earlier : crosses) sum += V::Load(earlier + i);
      const Real result =
          V::Load(direct + i) + pass.params.CrossFactor() * values[0] * (sum + cross);
      if (c >= 2) V::Store(out + i, result, lanes);
      V::Store(own_cross + i, cross), V::Store(direct + i, gradient * powers.factor);
    });
  }
}

template <bool kBackward>
void RunPass(const CallOf<LrnPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  const int64_t channels = geometry.axes[2].input, pixels = geometry.inner;
  const auto pass_from = [&](int64_t start) {
    return Pass{call.buffers.Input<float>(kBackward) + start, call.buffers.Input<float>(0) + start,
                call.buffers.Output<float>(0) + start, call.plan.ParamsAs<float>()};
  };
  if (pixels == 1) {
    return call.workers->Run(
        geometry.outer, channels * kCyclesPerElement, [&](int64_t begin, int64_t end) {
          Stream<kBackward>(pass_from(begin * channels), (end - begin) * channels, channels);
        });
  }
  const int64_t run =
      CeilDiv<int64_t>(CeilDiv(pixels, CeilDiv(pixels, kLongestRun)), kLanes) * kLanes;
  const int64_t runs = CeilDiv(pixels, run);
  call.workers->Run(
      geometry.outer * runs, run * channels * kCyclesPerElement, [&](int64_t begin, int64_t end) {
        const Workspace rows(7 * kLongestRun * sizeof(float));
        for (int64_t task = begin; task < end; ++task) {
          const int64_t pixel = task % runs * run;
          Sweep<kBackward>(pass_from(task / runs * channels * pixels + pixel),
                           Min(run, pixels - pixel), channels, pixels, rows.As<float>());
        }
      });
}

bool Covers(const LrnPlan& plan) {
  const Axis& axis = plan.geometry.axes[2];
  return !plan.within_channel && plan.value_type == DType::kFloat32 && axis.before == 2 &&
         axis.after == 2 && plan.params.exponent == Exponent::kThreeQuarters &&
         axis.input <= 1 << 16;  // Threads cannot share a pixel.
}

void Run(const CallOf<LrnPlan>& call) {
  call.plan.kind == LrnPlan::kGrad ? RunPass<true>(call) : RunPass<false>(call);
}

}  // namespace

extern constexpr Kernel<LrnPlan> kLrnFive{"five", Run, LrnPlan::kPlain, Covers};

}  // namespace tfops::cpu::TFOPS_ISA
