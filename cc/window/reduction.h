// Ops that reduce a window to one value, and whose gradient at a cell needs only that cell and two
// terms of each window over it. A `Rule` says how:
//   Value(site, x)                     the result
//   Terms(site, x, dy)                 a window's WindowTerms
//   Share<Site>(terms, value)          what that window adds to a cell; 0 for terms of 0
//   Passes<Site>(value)                whether such a cell gets a gradient at all
#pragma once

#include "window/site.h"

namespace tfops {

template <class Real>
struct WindowTerms {
  Real slope;  // In proportion to dy.
  Real level;
};

template <class T, class Rule>
struct Reduction : SiteOp<T, Direction::kForward> {
  const T* x;
  T* y;
  Rule rule;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(y, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    site.Store(y, rule.Value(site, x));
  }
};

template <class T, class Rule>
struct ReductionGradTerms : SiteOp<T, Direction::kForward> {
  const T* dy;
  const T* x;
  ComputeType<T>* slopes;
  ComputeType<T>* levels;
  Rule rule;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(dy, Use::kRead);
    visit(slopes, Use::kWritten);
    visit(levels, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto terms = rule.Terms(site, x, site.Load(dy));
    site.Store(slopes, terms.slope);
    site.Store(levels, terms.level);
  }
};

template <class T, class Rule>
struct ReductionGradSum : SiteOp<T, Direction::kBackward> {
  const ComputeType<T>* slopes;
  const ComputeType<T>* levels;
  const T* x;
  T* dx;
  Rule rule;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(slopes, Use::kTapped);
    visit(levels, Use::kTapped);
    visit(x, Use::kRead);
    visit(dx, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto value = site.Load(x);
    const auto sum = SumOverTaps(site, [&](const auto& tap) TFOPS_LAMBDA {
      return rule.template Share<Site>({tap.Load(slopes, 0), tap.Load(levels, 0)}, value);
    });
    site.Store(dx, Site::Select(rule.template Passes<Site>(value), sum, Site::Splat(0)));
  }
};

// Calls sweep(op) for each pass of the general kernel. The gradient's inputs are dy and x, and it
// needs the plan's TwoPassScratchBytes.
template <class T, class Rule, class F>
void ForEachReductionPass(const Rule& rule, bool gradient, const WindowPlan& plan,
                          const Buffers& buffers, F&& sweep) {
  const T* const x = buffers.Input<T>(gradient);
  T* const out = buffers.Output<T>(0);
  if (!gradient) return sweep(Reduction<T, Rule>{{}, x, out, rule});
  auto* const slopes = plan.ScratchArray<ComputeType<T>>(buffers, 0);
  auto* const levels = plan.ScratchArray<ComputeType<T>>(buffers, 1);
  sweep(ReductionGradTerms<T, Rule>{{}, buffers.Input<T>(0), x, slopes, levels, rule});
  sweep(ReductionGradSum<T, Rule>{{}, slopes, levels, x, out, rule});
}

}  // namespace tfops
