// LRN across channels, in one pass over memory. ops/lrn.h has the formulas.
#include "cpu/lrn/channel.h"
#include "cpu/lrn/power.h"
#include "cpu/workspace.h"
#include "ops/lrn.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

constexpr int64_t kTile = 1024;  // Elements; a tile's working arrays stay in the L1 cache.
constexpr int64_t kCyclesPerElement = 3;

template <class T>
struct Tensors {
  const T* x;
  const T* dy;  // Null for the forward pass.
  T* out;
};

// Channels last. The tensor is swept as one flat array, whatever the channel count, and each lane
// masks off the neighbours that belong to another pixel. `kRadius` is 0 unless known.
template <class T, int kRadius>
class AdjacentChannels {
  using S = ComputeType<T>;
  using V = Simd<S>;
  using Real = typename V::Real;
  using Int = typename V::Int;
  using Channel = TFOPS_ISA::Channel<S>;
  static constexpr int kLanes = V::kLanes;

 public:
  AdjacentChannels(const LrnPlan& plan, const Tensors<T>& tensors)
      : tensors_(tensors),
        params_(plan.ParamsAs<S>()),
        channels_(plan.geometry.axes[2].input),
        before_(plan.geometry.axes[2].before),
        after_(plan.geometry.axes[2].after),
        total_(plan.geometry.InputElements()),
        span_(Tile(plan) + 2 * (before_ + after_) + 2 * kLanes),
        workspace_(3 * span_ * sizeof(S)) {}

  static int64_t Tile(const LrnPlan& plan) {
    return Max(kTile, CeilDiv<int64_t>(4 * plan.geometry.axes[2].length, kLanes) * kLanes);
  }

  void Forward(int64_t begin, int64_t end) const {
    const S* const squares = Squares(begin, end);
    const T* const x = tensors_.x + begin;
    T* const y = tensors_.out + begin;
    const LrnParams<S> params = params_;
    const int64_t before = before_, after = after_;
    Channel channel(begin, channels_);
    ForEachVector<kLanes>(end - begin, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      PrefetchAhead(x + i, end - begin);
      PrefetchAhead(y + i, end - begin);
      const Real sum = WindowSum(squares + i, channel, before, after);
      V::Store(y + i, V::Load(x + i, lanes) * PowersOf(sum, params).factor, lanes);
      channel.Advance();
    });
  }

  void Backward(int64_t begin, int64_t end) const {
    // The mirrored window reaches `after` cells back and `before` cells on.
    const int64_t before = before_, after = after_;
    const int64_t first = Max<int64_t>(begin - after, 0);
    const int64_t last = Min(end + before, total_);
    const S* const squares = Squares(first, last);
    S* const direct = workspace_.As<S>() + span_;
    S* const cross = direct + span_ + after;
    const T* const x = tensors_.x + first;
    const T* const dy = tensors_.dy + first;
    T* const dx = tensors_.out + begin;
    const LrnParams<S> params = params_;
    Channel channel(first, channels_);
    ForEachVector<kLanes>(last - first, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      PrefetchAhead(x + i, end - begin);
      PrefetchAhead(dy + i, end - begin);
      PrefetchAhead(dx + i, 0);
      const auto powers = PowersOf(WindowSum(squares + i, channel, before, after), params);
      const Real gradient = V::Load(dy + i, lanes);
      V::Store(direct + i, gradient * powers.factor);
      V::Store(cross + i, gradient * (V::Load(x + i, lanes) * powers.factor_over_base));
      channel.Advance();
    });
    const int64_t skip = begin - first;
    channel = Channel(begin, channels_);
    ForEachVector<kLanes>(end - begin, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      const Real sum = WindowSum(cross + skip + i, channel, after, before);
      const Real value = V::Load(x + skip + i, lanes);
      V::Store(dx + i, V::Load(direct + skip + i) + params.CrossFactor() * value * sum, lanes);
      channel.Advance();
    });
  }

 private:
  static TFOPS_INLINE Real WindowSum(const S* centre, const Channel& channel, int64_t before,
                                     int64_t after) {
    Real sum = V::Load(centre);
    const Int to_end = channel.count - channel.index;
    for (int64_t j = 1; j <= (kRadius ? kRadius : before); ++j) {
      sum += channel.index > V::SplatInt(j - 1) ? V::Load(centre - j) : Real{};
    }
    for (int64_t j = 1; j <= (kRadius ? kRadius : after); ++j) {
      sum += to_end > V::SplatInt(j) ? V::Load(centre + j) : Real{};
    }
    return sum;
  }

  // Returns the square of x[begin], with its neighbours around it.
  const S* Squares(int64_t begin, int64_t end) const {
    const int64_t first = Max<int64_t>(begin - before_, 0);
    S* const centre = workspace_.As<S>() + before_;
    S* const squares = centre - (begin - first);
    const T* const x = tensors_.x + first;
    ForEachVector<kLanes>(Min(end + after_, total_) - first,
                          [&](int64_t i, int lanes) TFOPS_LAMBDA {
                            const Real value = V::Load(x + i, lanes);
                            V::Store(squares + i, value * value);
                          });
    return centre;
  }

  const Tensors<T> tensors_;
  const LrnParams<S> params_;
  const int64_t channels_, before_, after_, total_, span_;
  const Workspace workspace_;
};

// Channels first. A run of pixels is swept channel by channel, and the gradient keeps its terms
// for the last few channels in a ring.
template <class T>
class StridedChannels {
  using S = ComputeType<T>;
  using V = Simd<S>;
  using Real = typename V::Real;
  static constexpr int kLanes = V::kLanes;

 public:
  StridedChannels(const LrnPlan& plan, const Tensors<T>& tensors)
      : tensors_(tensors),
        params_(plan.ParamsAs<S>()),
        axis_(plan.geometry.axes[2]),
        stride_(plan.geometry.inner),
        run_(RunPixels(plan)),
        slots_(Min(axis_.length, axis_.input)),
        workspace_(tensors.dy ? 2 * slots_ * run_ * sizeof(S) : 0) {}

  static int64_t RunPixels(const LrnPlan& plan) {
    const int64_t pixels = plan.geometry.inner;
    return CeilDiv<int64_t>(CeilDiv(pixels, CeilDiv(pixels, kTile)), kLanes) * kLanes;
  }

  // `start` is the run's first element in channel 0.
  void Forward(int64_t start, int64_t pixels) const {
    for (int64_t channel = 0; channel < axis_.input; ++channel) {
      const T* const x = tensors_.x + start + channel * stride_;
      T* const y = tensors_.out + start + channel * stride_;
      ForEachPowers(start, channel, pixels, [&](int64_t i, int lanes, auto powers) TFOPS_LAMBDA {
        V::Store(y + i, V::Load(x + i, lanes) * powers.factor, lanes);
      });
    }
  }

  void Backward(int64_t start, int64_t pixels) const {
    for (int64_t channel = 0; channel < axis_.input + axis_.before; ++channel) {
      if (channel < axis_.input) FillTerms(start, channel, pixels);
      if (channel >= axis_.before) SumTerms(start, channel - axis_.before, pixels);
    }
  }

 private:
  TFOPS_INLINE S* Cross(int64_t channel) const {
    return workspace_.As<S>() + channel % slots_ * run_;
  }
  TFOPS_INLINE S* Direct(int64_t channel) const { return Cross(channel) + slots_ * run_; }

  template <class F>
  TFOPS_INLINE void ForEachPowers(int64_t start, int64_t channel, int64_t pixels, F&& use) const {
    const Reach<int64_t> window = CellsOf(axis_, channel);
    const T* const first = tensors_.x + start + window.first * stride_;
    const LrnParams<S> params = params_;
    const int64_t stride = stride_;
    ForEachVector<kLanes>(pixels, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      PrefetchAhead(first + i, window.count * stride);
      Real sum = {};
      for (int64_t j = 0; j < window.count; ++j) {
        const Real value = V::Load(first + j * stride + i, lanes);
        sum += value * value;
      }
      use(i, lanes, PowersOf(sum, params));
    });
  }

  void FillTerms(int64_t start, int64_t channel, int64_t pixels) const {
    const int64_t stride = stride_;
    const T* const x = tensors_.x + start + channel * stride;
    const T* const dy = tensors_.dy + start + channel * stride;
    S* const direct = Direct(channel);
    S* const cross = Cross(channel);
    ForEachPowers(start, channel, pixels, [&](int64_t i, int lanes, auto powers) TFOPS_LAMBDA {
      PrefetchAhead(dy + i, stride);
      const Real gradient = V::Load(dy + i, lanes);
      V::Store(direct + i, gradient * powers.factor);
      V::Store(cross + i, gradient * (V::Load(x + i, lanes) * powers.factor_over_base));
    });
  }

  void SumTerms(int64_t start, int64_t channel, int64_t pixels) const {
    const Reach<int64_t> mirrored = WindowsOver(axis_, channel, 1);
    const T* const x = tensors_.x + start + channel * stride_;
    T* const dx = tensors_.out + start + channel * stride_;
    const S* const direct = Direct(channel);
    const S* const ring = Cross(0);
    const int64_t run = run_, ring_size = slots_ * run_, first = Cross(mirrored.first) - ring;
    const S cross_factor = params_.CrossFactor();
    ForEachVector<kLanes>(pixels, [&](int64_t i, int lanes) TFOPS_LAMBDA {
      Real sum = {};
      for (int64_t j = 0, slot = first; j < mirrored.count; ++j) {
        sum += V::Load(ring + slot + i);
        slot = slot + run == ring_size ? 0 : slot + run;
      }
      V::Store(dx + i, V::Load(direct + i) + cross_factor * V::Load(x + i, lanes) * sum, lanes);
    });
  }

  const Tensors<T> tensors_;
  const LrnParams<S> params_;
  const Axis axis_;
  const int64_t stride_, run_, slots_;
  const Workspace workspace_;
};

template <class T, int kRadius>
void RunAdjacent(const LrnPlan& plan, const Tensors<T>& tensors, Workers& workers) {
  using Kernel = AdjacentChannels<T, kRadius>;
  const int64_t total = plan.geometry.InputElements();
  const int64_t tile = Kernel::Tile(plan);
  const int64_t cycles = tile * (kCyclesPerElement + plan.geometry.axes[2].length / 8);
  workers.Run(CeilDiv(total, tile), cycles, [&](int64_t begin, int64_t end) {
    const Kernel kernel(plan, tensors);
    for (int64_t first = begin * tile; first < end * tile; first += tile) {
      const int64_t last = Min(first + tile, total);
      tensors.dy ? kernel.Backward(first, last) : kernel.Forward(first, last);
    }
  });
}

template <class T>
void RunStrided(const LrnPlan& plan, const Tensors<T>& tensors, Workers& workers) {
  const Geometry& geometry = plan.geometry;
  const Axis& axis = geometry.axes[2];
  const int64_t run = StridedChannels<T>::RunPixels(plan);
  const int64_t runs = CeilDiv(geometry.inner, run);
  const int64_t cycles = run * axis.input * (kCyclesPerElement + axis.length / 8);
  workers.Run(geometry.outer * runs, cycles, [&](int64_t begin, int64_t end) {
    const StridedChannels<T> kernel(plan, tensors);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t pixel = task % runs * run;
      const int64_t start = task / runs * axis.input * geometry.inner + pixel;
      const int64_t pixels = Min(run, geometry.inner - pixel);
      tensors.dy ? kernel.Backward(start, pixels) : kernel.Forward(start, pixels);
    }
  });
}

bool Covers(const LrnPlan& plan) {
  return !plan.within_channel && !HasLongSums<Lrn<float>>(plan.geometry);
}

void Run(const CallOf<LrnPlan>& call) {
  const LrnPlan& plan = call.plan;
  const Buffers& buffers = call.buffers;
  Workers& workers = *call.workers;
  WithFloatType(plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    const bool backward = plan.kind == LrnPlan::kGrad;
    const Tensors<T> tensors{buffers.Input<T>(backward), backward ? buffers.Input<T>(0) : nullptr,
                             buffers.Output<T>(0)};
    const Axis& axis = plan.geometry.axes[2];
    if (plan.geometry.inner > 1) return RunStrided(plan, tensors, workers);
    if (axis.before == 2 && axis.after == 2) return RunAdjacent<T, 2>(plan, tensors, workers);
    RunAdjacent<T, 0>(plan, tensors, workers);
  });
}

}  // namespace

extern constexpr Kernel<LrnPlan> kLrnAcross{"across", Run, LrnPlan::kPlain, Covers};

}  // namespace tfops::cpu::TFOPS_ISA
