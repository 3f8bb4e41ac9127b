// LRN as the classic nets have it: float32, five channels, and beta 0.75. Each pass is one loop, so
// that memory is never idle.
#include "cpu/lrn/power.h"
#include "cpu/simd/shuffle.h"
#include "cpu/workspace.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

using V = Simd<float>;
using Real = V::Real;
constexpr int kLanes = V::kLanes;
constexpr int64_t kAhead = 1024;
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
};

// Sums over five elements of the flat tensor, less those of another pixel.
class PixelSums {
 public:
  static int64_t Length(int64_t channels) { return channels + 5 * kLanes; }

  // `masks` holds two Length()s of zeros.
  PixelSums(int64_t channels, std::int32_t* masks)
      : first_(masks), first_two_(masks + Length(channels)) {
    for (int64_t i = 0; i + 1 < Length(channels); i += channels) {
      first_[i] = first_two_[i] = first_two_[i + 1] = -1;
    }
  }

  // `channel` is that of the first lane of `values.own`, and may lie three vectors past the last.
  TFOPS_INLINE Real Of(const Neighbours& values, int64_t channel) const {
    const std::int32_t *const first = first_ + channel, *const first_two = first_two_ + channel;
    const auto& [earlier, own, later] = values;
    Real sum = own + Unless(first, Shuffle<From<kLanes - 1>>(earlier, own));
    sum += Unless(first_two, Shuffle<From<kLanes - 2>>(earlier, own));
    sum += Unless(first + 1, Shuffle<From<1>>(own, later));
    return sum + Unless(first_two + 2, Shuffle<From<2>>(own, later));
  }

 private:
  static TFOPS_INLINE Real Unless(const std::int32_t* masks, Real value) {
    return BitCast<Real>(BitCast<V::Int>(value) & ~LoadBytes<V::Int>(masks));
  }

  std::int32_t *first_, *first_two_;  // Set at each pixel's first channel, and at its first two.
};

// Channels last: elements [0, count) are whole pixels. A step works on the squares, the powers and
// the gradient of different vectors, as one vector's chain is too long for the processor to
// overlap.
template <bool kBackward>
void Stream(const Pass pass, int64_t count, int64_t channels) {
  constexpr int kLead = 3 * kLanes, kLag = kBackward ? 2 * kLanes : 0;
  const Workspace masks(2 * PixelSums::Length(channels) * sizeof(std::int32_t));
  const PixelSums sums(channels, masks.As<std::int32_t>());
  const float cross_factor = pass.params.CrossFactor();
  const int64_t advance = kLanes % channels;
  int64_t channel = (channels - 1) * (kLead + 2 * kLanes) % channels;  // Two vectors before `i`.
  Neighbours squares, crosses;
  Real window_squares = {}, earlier_direct = {}, direct = {};
  const auto step = [&](int64_t i, auto lanes_at) TFOPS_LAMBDA {
    const auto load = [&](const float* tensor, int64_t at)
                          TFOPS_LAMBDA { return V::Load(tensor + at, lanes_at(at)); };
    PrefetchAhead(pass.x + i, kAhead), PrefetchAhead(pass.out + i, kAhead);
    if constexpr (kBackward) {
      PrefetchAhead(pass.dy + i, kAhead);
      const Real cross = cross_factor * load(pass.x, i - kLag) * sums.Of(crosses, channel);
      V::Store(pass.out + i - kLag, earlier_direct + cross, lanes_at(i - kLag));
      const auto powers = pass.PowersFor(window_squares);
      const Real gradient = load(pass.dy, i);
      crosses.Push(gradient * (load(pass.x, i) * powers.factor_over_base));
      earlier_direct = direct, direct = gradient * powers.factor;
    } else {
      V::Store(pass.out + i, load(pass.x, i) * pass.PowersFor(window_squares).factor, lanes_at(i));
    }
    window_squares = sums.Of(squares, channel + 3 * kLanes);
    const Real next = load(pass.x, i + kLead);
    squares.Push(next * next);
    channel += advance;
    channel -= channel >= channels ? channels : 0;
  };
  for (int64_t i = -kLead; i < count + kLag; i += kLanes) {
    if (i == kLag) {
      for (; i + kLead + kLanes <= count; i += kLanes) step(i, [](int64_t) { return kLanes; });
    }
    step(i, [&](int64_t at) {
      return at < 0 ? 0 : static_cast<int>(Min<int64_t>(Max<int64_t>(count - at, 0), kLanes));
    });
  }
}

// The pixels of a task with channels first, in whole vectors. A whole plane is read in the order of
// memory, which is a tenth faster, but a small batch needs shorter runs to occupy the threads.
int64_t RunLength(int64_t images, int64_t pixels) {
  const int64_t runs = CeilDiv<int64_t>(pixels, images >= 16 ? 4096 : 1024);
  return CeilDiv<int64_t>(CeilDiv(pixels, runs), kLanes) * kLanes;
}

// Channels first: a run of pixels, four channels at a time. Planes outgrow the first cache, and a
// group loads the channels that its windows share only once. `rows` holds seven of `pitch` floats:
// one of zeros, and the terms that each group's gradient hands to the next.
template <bool kBackward>
void Sweep(const Pass pass, int64_t pixels, int64_t channels, int64_t stride, float* rows,
           int64_t pitch) {
  constexpr int kGroup = 4, kLag = 2 * kBackward;
  const float cross_factor = pass.params.CrossFactor();
  const auto row_of = [&](const float* tensor, int64_t channel) TFOPS_LAMBDA {
    return channel >= 0 && channel < channels ? tensor + channel * stride : rows;
  };
  for (int64_t first = 0; first < channels + kLag; first += kGroup) {
    const float *xs[kGroup + 4], *dys[kGroup];
    for (int j = 0; j < kGroup + 4; ++j) xs[j] = row_of(pass.x, first + j - 2);
    for (int j = 0; j < kGroup; ++j) dys[j] = row_of(pass.dy, first + j);
    ForEachVector<kLanes>(pixels, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      // These start two, four and two channels before the group.
      Real x[kGroup + 4], crosses[kGroup + 4], directs[kGroup + 2];
      float* const handed = rows + pitch + 6 * i;
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        x[j] = V::Load(xs[j] + i, lanes);
        if (kBackward) crosses[j] = first > 0 ? V::Load(handed + j * kLanes) : Real{};
        if (kBackward && j < 2) directs[j] = V::Load(handed + (4 + j) * kLanes);
      }
#pragma GCC unroll 4
      for (int j = 0; j < kGroup; ++j) {
        const int64_t channel = first + j, ahead = (channel + kGroup) * stride + i;
        PrefetchAhead(pass.x, ahead + 2 * stride), PrefetchAhead(pass.out, ahead - kLag * stride);
        x[j + 4] = V::Load(xs[j + 4] + i, lanes);
        Real squares = {};
#pragma GCC unroll 5
        for (int k = j; k < j + 5; ++k) squares += x[k] * x[k];
        const auto powers = pass.PowersFor(squares);
        Real result = x[j + 2] * powers.factor;
        if constexpr (kBackward) {
          PrefetchAhead(pass.dy, ahead);
          const Real gradient = V::Load(dys[j] + i, lanes);
          // Past the end the base may be zero, and its power infinite.
          crosses[j + 4] =
              channel < channels ? gradient * (x[j + 2] * powers.factor_over_base) : Real{};
          directs[j + 2] = gradient * powers.factor;
          Real sum = {};
#pragma GCC unroll 5
          for (int k = j; k < j + 5; ++k) sum += crosses[k];
          result = directs[j] + cross_factor * x[j] * sum;
        }
        if (channel >= kLag && channel < channels + kLag) {
          V::Store(pass.out + (channel - kLag) * stride + i, result, lanes);
        }
      }
      if constexpr (kBackward) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) {
          V::Store(handed + j * kLanes, crosses[kGroup + j]);
          if (j < 2) V::Store(handed + (4 + j) * kLanes, directs[kGroup + j]);
        }
      }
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
  const int64_t run = RunLength(geometry.outer, pixels);
  const int64_t runs = CeilDiv(pixels, run);
  call.workers->Run(
      geometry.outer * runs, run * channels * kCyclesPerElement, [&](int64_t begin, int64_t end) {
        const Workspace rows(7 * run * sizeof(float));
        for (int64_t task = begin; task < end; ++task) {
          const int64_t pixel = task % runs * run;
          Sweep<kBackward>(pass_from(task / runs * channels * pixels + pixel),
                           Min(run, pixels - pixel), channels, pixels, rows.As<float>(), run);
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
