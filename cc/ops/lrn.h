// Local response normalization. window/site.h describes how the general kernel's ops are written.
//
// With base = k + scale * sum(x² over the window):
//   y  = x * base^-beta
//   dx = dy * base^-beta - 2 * scale * beta * x * sum(dy * y / base over the mirrored window)
#pragma once

#include "window/site.h"

namespace tfops {

// Exponents that square roots reach faster than a general power does.
enum class Exponent { kZero, kHalf, kThreeQuarters, kOne, kGeneral };

template <class Real>
struct LrnParams {
  Real scale;
  Real beta;
  Real k;
  // 1, unless k is so small that base^(-beta - 1) could overflow though the gradient would not.
  // The exponent is then the general one.
  Real boost;
  Exponent exponent;

  // The factor on the gradient's sum over the mirrored window.
  TFOPS_INLINE Real CrossFactor() const { return -2 * scale * beta * boost; }
};

struct LrnPlan : WindowPlan {
  static constexpr char kFamily[] = "lrn";
  // What the family's fast paths were written for.
  static constexpr char kPlain[] = "T data_format before after scale beta k region";
  // Fewer than a pooling's, because the gradient's two terms partly cancel.
  static constexpr int64_t kMostPlainTerms = 81;
  enum Kind { kLrn, kGrad } kind;
  bool within_channel;
  LrnParams<double> params;

  LrnPlan(Kind kind, const Attributes& attributes);

  template <class Real>
  TFOPS_INLINE LrnParams<Real> ParamsAs() const {
    return {static_cast<Real>(params.scale), static_cast<Real>(params.beta),
            static_cast<Real>(params.k), static_cast<Real>(params.boost), params.exponent};
  }
  static int64_t GeneralScratch(const LrnPlan& plan) {
    return plan.kind == kGrad ? plan.TwoPassScratchBytes() : 0;
  }
};

// Each device has a PowersOf(site, squares, params) that gives these.
template <class Real>
struct Powers {
  Real factor;            // base^-beta
  Real factor_over_base;  // base^(-beta - 1) / boost, or the factor itself for a base of 0
};

template <class Site, class T>
TFOPS_KERNEL_CODE auto WindowPowers(const Site& site, const T* x,
                                    const LrnParams<ComputeType<T>>& params) {
  const auto squares = SumOverTaps(site, [&](const auto& tap) TFOPS_LAMBDA {
    const auto value = tap.Load(x, 0);
    return value * value;
  });
  return PowersOf(site, squares, params);
}

template <class T, Direction kDirection>
struct LrnOp : SiteOp<T, kDirection> {
  static constexpr int64_t kMostPlainTerms = LrnPlan::kMostPlainTerms;
};

template <class T>
struct Lrn : LrnOp<T, Direction::kForward> {
  const T* x;
  const T* centre;  // x again, read at the target position.
  T* y;
  LrnParams<ComputeType<T>> params;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(centre, Use::kRead);
    visit(y, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto value = site.Load(centre);
    site.Store(y, value * WindowPowers(site, x, params).factor);
  }
};

template <class T>
struct LrnGradTerms : LrnOp<T, Direction::kForward> {
  const T* dy;
  const T* x;
  const T* centre;
  ComputeType<T>* direct;
  ComputeType<T>* cross;
  LrnParams<ComputeType<T>> params;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(dy, Use::kRead);
    visit(centre, Use::kRead);
    visit(direct, Use::kWritten);
    visit(cross, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto gradient = site.Load(dy);
    const auto value = site.Load(centre);
    const auto powers = WindowPowers(site, x, params);
    site.Store(direct, gradient * powers.factor);
    site.Store(cross, gradient * (value * powers.factor_over_base));
  }
};

template <class T>
struct LrnGradSum : LrnOp<T, Direction::kBackward> {
  const ComputeType<T>* direct;
  const ComputeType<T>* cross;
  const T* x;
  T* dx;
  LrnParams<ComputeType<T>> params;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(cross, Use::kTapped);
    visit(direct, Use::kRead);
    visit(x, Use::kRead);
    visit(dx, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto own = site.Load(direct);
    const auto value = site.Load(x);
    const auto sum =
        SumOverTaps(site, [&](const auto& tap) TFOPS_LAMBDA { return tap.Load(cross, 0); });
    site.Store(dx, own + Site::Splat(params.CrossFactor()) * value * sum);
  }
};

// Calls sweep(op) for each pass of the general kernel.
template <class T, class F>
void ForEachPass(TypeTag<T>, const LrnPlan& plan, const Buffers& buffers, F&& sweep) {
  using Real = ComputeType<T>;
  const T* const x = buffers.Input<T>(plan.kind == LrnPlan::kGrad);
  T* const out = buffers.Output<T>(0);
  const LrnParams<Real> params = plan.ParamsAs<Real>();
  if (plan.kind == LrnPlan::kLrn) return sweep(Lrn<T>{{}, x, x, out, params});
  Real *const direct = plan.ScratchArray<Real>(buffers, 0),
              *cross = plan.ScratchArray<Real>(buffers, 1);
  sweep(LrnGradTerms<T>{{}, buffers.Input<T>(0), x, x, direct, cross, params});
  sweep(LrnGradSum<T>{{}, direct, cross, x, out, params});
}

}  // namespace tfops
