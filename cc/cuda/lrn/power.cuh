// LRN's powers of its base.
#pragma once

#include <cfloat>

#include "cuda/window/site.cuh"
#include "ops/lrn.h"

namespace tfops::cuda {

template <int N>
TFOPS_KERNEL_CODE Powers<Pack<float, N>> PowersOf(const Pack<float, N>& squares,
                                                  const LrnParams<float>& params) {
  const auto base = Generate<N>([&](int i) { return params.k + params.scale * squares[i]; });
  if (params.exponent == Exponent::kThreeQuarters) {
    const auto root = Generate<N>([&](int i) { return InverseSqrt(base[i]); });
    const auto factor = Generate<N>([&](int i) { return root[i] * Sqrt(root[i]); });
    return {factor, factor * (root * root)};
  }
  if (params.exponent == Exponent::kZero) return {Repeat<N>(1.0f), Repeat<N>(0.0f)};
  const auto factor = Generate<N>([&](int i) { return Exp2(-params.beta * Log2(base[i])); });
  return {factor, Generate<N>([&](int i) {
            return base[i] < FLT_MIN ? factor[i] : factor[i] * Reciprocal(base[i] * params.boost);
          })};
}

template <int N>
TFOPS_KERNEL_CODE Powers<Pack<double, N>> PowersOf(const Pack<double, N>& squares,
                                                   const LrnParams<double>& params) {
  const auto base = Generate<N>([&](int i) { return params.k + params.scale * squares[i]; });
  if (params.exponent == Exponent::kThreeQuarters) {
    const auto root = Generate<N>([&](int i) { return rsqrt(base[i]); });
    const auto factor = Generate<N>([&](int i) { return root[i] * sqrt(root[i]); });
    return {factor, factor * (root * root)};
  }
  if (params.exponent == Exponent::kZero) return {Repeat<N>(1.0), Repeat<N>(0.0)};
  const auto factor = Generate<N>([&](int i) { return pow(base[i], -params.beta); });
  return {factor, Generate<N>([&](int i) {
            return base[i] < DBL_MIN ? factor[i] : factor[i] / (base[i] * params.boost);
          })};
}

template <class S, int N>
TFOPS_KERNEL_CODE Powers<Pack<S, N>> PowersOf(const Lanes<S, N>& /*site*/,
                                              const Pack<S, N>& squares,
                                              const LrnParams<S>& params) {
  return PowersOf(squares, params);
}

}  // namespace tfops::cuda
