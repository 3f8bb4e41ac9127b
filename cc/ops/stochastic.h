// Stochastic pooling. window/site.h describes how these ops are written.
#pragma once

#include <cfloat>

#include "window/reduction.h"

namespace tfops {

struct StochasticPlan : WindowPlan {
  static constexpr char kFamily[] = "stochastic";
  enum Kind { kTraining, kInference, kInferenceGrad } kind;

  StochasticPlan(Kind kind, const Attributes&) : kind(kind) {}

  // Whether the offsets, if there are any, take one byte each.
  TFOPS_INLINE bool HasByteOffsets() const { return offset_type == DType::kUInt8; }
  static int64_t GeneralScratch(const StochasticPlan& plan) {
    return plan.kind == kInferenceGrad ? plan.TwoPassScratchBytes() : 0;
  }
};

// A window whose weights sum past this is measured in units of it. Otherwise its total could
// overflow, and the inverse of that be flushed to zero. A power of two changes no digit.
template <class S>
inline constexpr S kHugeUnit = static_cast<S>(sizeof(S) == 4 ? 0x1p64 : 0x1p512);

// max(x, 0), keeping NaN.
template <class Site, class Real>
TFOPS_KERNEL_CODE Real WeightOf(const Real& value) {
  return Site::Select(value <= Site::Splat(0), Site::Splat(0), value);
}

// A window's total weight, times `scale`: 1, or for a huge window one over kHugeUnit.
template <class Site>
struct TotalWeight {
  using Real = typename Site::Real;
  Real total, scale;
  bool scaled;  // In some lane.

  template <class T>
  TFOPS_KERNEL_CODE TotalWeight(const Site& site, const T* x) : scale(Site::Splat(1)) {
    constexpr auto kUnit = kHugeUnit<typename Site::Scalar>;
    const auto weight = [&](const auto& tap)
                            TFOPS_LAMBDA { return WeightOf<Site>(tap.Load(x, 0)); };
    total = SumOverTaps(site, weight);
    const auto huge = total > Site::Splat(kUnit);
    scaled = Site::Any(huge);
    if (__builtin_expect(!scaled, 1)) return;
    scale = Site::Select(huge, Site::Splat(1 / kUnit), scale);
    total = SumOverTaps(site, [&](const auto& tap) TFOPS_LAMBDA { return weight(tap) * scale; });
  }
};

// The share of a window's weight at which its pick lies, in (0, 1]. A draw is in [0, 1), or in
// [1, 2) and then counts by its fraction, which saves a pass over draws that are made from bits.
template <class Site, class Real>
TFOPS_KERNEL_CODE Real ShareDrawn(const Real& draw) {
  const auto one = Site::Splat(1);
  return Site::Select(draw >= one, Site::Splat(2), one) - draw;
}

template <class T, class Offset>
struct StochasticPool : SiteOp<T, Direction::kForward> {
  // A plain sum of this many shifts the chances by about 1e-4 at most.
  static constexpr int64_t kMostPlainTerms = sizeof(Offset) == 1 ? 0 : 4096;
  const T* x;
  const float* draws;
  T* y;
  Offset* offsets;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(draws, Use::kRead);
    visit(y, Use::kWritten);
    visit(offsets, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto zero = Site::Splat(0);
    const auto share = ShareDrawn<Site>(site.Load(draws));
    const TotalWeight<Site> window(site, x);
    // In (0, total], and the running sum ends on `total` exactly, so some cell reaches it. If the
    // window holds a NaN, no sum does, and the first NaN stops the search instead.
    const auto threshold = share * window.total;
    Sum<Site> running;
    auto pick = zero;
    auto cell = Site::SplatInt(kNoCell);
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto weight = WeightOf<Site>(tap.Load(x, 0));
      running.Add(weight * window.scale);
      const auto reached = (running.Total() >= threshold) | (weight != weight);
      // A weight of zero leaves `pick` at zero, so the search goes on.
      const auto takes = reached & (pick == zero);
      pick = Site::Select(takes, weight, pick);
      cell = Site::Select(takes, Site::SplatInt(tap.cell), cell);
    });
    site.Store(y, pick);
    site.StoreCells(offsets, Site::Select(pick == zero, Site::SplatInt(kNoCell), cell));
  }
};

// A window's expected pick, and the inverse of its total weight (0 if it has none). For a huge
// window both are in kHugeUnit, and the mean is negated to say so.
template <class Site>
struct Expectation {
  using Real = typename Site::Real;
  Real mean, inverse_total;

  template <class T>
  TFOPS_KERNEL_CODE Expectation(const Site& site, const T* x) {
    const TotalWeight<Site> window(site, x);
    // The inverse of a subnormal total would overflow.
    const auto smallest = Site::Splat(std::is_same_v<T, double> ? DBL_MIN : FLT_MIN);
    inverse_total =
        Site::Select(window.total < smallest, Site::Splat(0), Site::Inverse(window.total));
    // Scaling before squaring keeps large and small weights in range.
    const auto mean_of = [&](auto scaled) TFOPS_LAMBDA {
      return SumOverTaps(site, [&](const auto& tap) TFOPS_LAMBDA {
        const Real weight = scaled(WeightOf<Site>(tap.Load(x, 0)));
        return weight * (weight * inverse_total);
      });
    };
    if (__builtin_expect(!window.scaled, 1)) {
      mean = mean_of([](const Real& weight) TFOPS_LAMBDA { return weight; });
    } else {
      mean = mean_of([&](const Real& weight) TFOPS_LAMBDA { return weight * window.scale; });
      mean = Site::Select(window.scale < Site::Splat(1), Site::Splat(0) - mean, mean);
    }
  }

  TFOPS_KERNEL_CODE Real TrueMean() const {
    const auto unit = Site::Splat(-kHugeUnit<typename Site::Scalar>);
    return Site::Select(mean < Site::Splat(0), mean * unit, mean);
  }
};

// Inference, as a rule of window/reduction.h. The level is the mean of an Expectation.
struct WeightedMean {
  template <class Site, class T>
  TFOPS_KERNEL_CODE auto Value(const Site& site, const T* x) const {
    return Expectation<Site>(site, x).TrueMean();
  }
  template <class Site, class T, class Real>
  TFOPS_KERNEL_CODE WindowTerms<Real> Terms(const Site& site, const T* x, const Real& dy) const {
    const Expectation<Site> window(site, x);
    return {dy * window.inverse_total, window.mean};
  }
  template <class Site, class Real = typename Site::Real>
  TFOPS_KERNEL_CODE Real Share(const WindowTerms<Real>& terms, const Real& value) const {
    // A level of 0 has no slope, but twice a huge value would overflow and spoil the product.
    const auto huge = terms.level <= Site::Splat(0);
    const Real own =
        Site::Select(huge, value * Site::Splat(1 / kHugeUnit<typename Site::Scalar>), value);
    return terms.slope * (own + (own - Site::Abs(terms.level)));
  }
  template <class Site, class Real>
  TFOPS_KERNEL_CODE auto Passes(const Real& value) const {
    return value > Site::Splat(0);
  }
};

// Calls sweep(op) for each pass of the general kernel.
template <class T, class F>
void ForEachPass(TypeTag<T>, const StochasticPlan& plan, const Buffers& buffers, F&& sweep) {
  if (plan.kind != StochasticPlan::kTraining) {
    const bool gradient = plan.kind == StochasticPlan::kInferenceGrad;
    return ForEachReductionPass<T>(WeightedMean{}, gradient, plan, buffers, sweep);
  }
  WithOffsetType(plan.offset_type, [&](auto tag) {
    using Offset = typename decltype(tag)::Type;
    sweep(StochasticPool<T, Offset>{{},
                                    buffers.Input<T>(0),
                                    buffers.Input<float>(1),
                                    buffers.Output<T>(0),
                                    buffers.Output<Offset>(1)});
  });
}

}  // namespace tfops
