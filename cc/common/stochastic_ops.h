// Stochastic pooling at one position. window_ops.h describes the sites that these are called with.
#pragma once

#include <cfloat>

#include "common/window_ops.h"

namespace tfops {

// max(x, 0), keeping NaN.
template <class Site, class Real>
TFOPS_KERNEL_CODE Real WeightOf(const Real& value) {
  return Site::Select(value <= Site::Splat(0), Site::Splat(0), value);
}

// The share of a window's weight at which its pick lies, in (0, 1]. A draw is in [0, 1), or in
// [1, 2) and then counts by its fraction, which saves a pass over draws that are made from bits.
template <class Site, class Real>
TFOPS_KERNEL_CODE Real ShareDrawn(const Real& draw) {
  const auto one = Site::Splat(1);
  return Site::Select(draw >= one, Site::Splat(2), one) - draw;
}

template <class T, class Offset>
struct StochasticPool {
  using Value = T;
  static constexpr Direction kDirection = Direction::kForward;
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
    auto total = zero;
    site.ForEachTap([&](const auto& tap)
                        TFOPS_LAMBDA { total = total + WeightOf<Site>(tap.Load(x, 0)); });
    // In (0, total], and the running sum ends on `total` exactly, so some cell reaches it. If the
    // window holds a NaN, no sum does, and the first NaN stops the search instead.
    const auto threshold = share * total;
    auto running = zero;
    auto pick = zero;
    auto cell = Site::SplatInt(kNoCell);
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto weight = WeightOf<Site>(tap.Load(x, 0));
      running = running + weight;
      const auto reached = (running >= threshold) | (weight != weight);
      // A weight of zero leaves `pick` at zero, so the search goes on.
      const auto takes = reached & (pick == zero);
      pick = Site::Select(takes, weight, pick);
      cell = Site::Select(takes, Site::SplatInt(tap.cell), cell);
    });
    site.Store(y, pick);
    site.StoreCells(offsets, Site::Select(pick == zero, Site::SplatInt(kNoCell), cell));
  }
};

// A window's expected pick, and the inverse of its total weight (0 if it has none).
template <class Site>
struct Expectation {
  typename Site::Real mean;
  typename Site::Real inverse_total;

  template <class T>
  TFOPS_KERNEL_CODE Expectation(const Site& site, const T* x) {
    const auto zero = Site::Splat(0);
    Sum<typename Site::Real, Site::kLongReach> weights(zero), shares(zero);
    site.ForEachTap([&](const auto& tap)
                        TFOPS_LAMBDA { weights.Add(WeightOf<Site>(tap.Load(x, 0))); });
    const auto total = weights.Total();
    // The inverse of a subnormal total would overflow.
    const auto smallest = Site::Splat(std::is_same_v<T, double> ? DBL_MIN : FLT_MIN);
    inverse_total = Site::Select(total < smallest, zero, Site::Inverse(total));
    // Scaling before squaring keeps large and small weights in range.
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto weight = WeightOf<Site>(tap.Load(x, 0));
      shares.Add(weight * (weight * inverse_total));
    });
    mean = shares.Total();
  }
};

template <class T>
struct StochasticPoolInference {
  using Value = T;
  static constexpr Direction kDirection = Direction::kForward;
  const T* x;
  T* y;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(y, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    site.Store(y, Expectation<Site>(site, x).mean);
  }
};

// What a window adds to the gradient of inference at a positive cell, with slope = dy / total.
template <class Real>
TFOPS_KERNEL_CODE Real GradientShare(const Real& slope, const Real& mean, const Real& value) {
  return slope * (value + (value - mean));
}

// The gradient's first pass finds each window's slope and mean.
template <class T>
struct StochasticGradTerms {
  using Value = T;
  static constexpr Direction kDirection = Direction::kForward;
  const T* dy;
  const T* x;
  ComputeType<T>* slopes;
  ComputeType<T>* means;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(dy, Use::kRead);
    visit(slopes, Use::kWritten);
    visit(means, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto gradient = site.Load(dy);
    const Expectation<Site> window(site, x);
    site.Store(slopes, gradient * window.inverse_total);
    site.Store(means, window.mean);
  }
};

template <class T>
struct StochasticGradSum {
  using Value = T;
  static constexpr Direction kDirection = Direction::kBackward;
  const ComputeType<T>* slopes;
  const ComputeType<T>* means;
  const T* x;
  T* dx;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(slopes, Use::kTapped);
    visit(means, Use::kTapped);
    visit(x, Use::kRead);
    visit(dx, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto zero = Site::Splat(0);
    const auto value = site.Load(x);
    auto sum = zero;
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      sum = sum + GradientShare(tap.Load(slopes, 0), tap.Load(means, 0), value);
    });
    site.Store(dx, Site::Select(value > zero, sum, zero));
  }
};

}  // namespace tfops
