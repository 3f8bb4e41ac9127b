// LRN's powers of its base, and reciprocals, from the special function unit.
#pragma once

#include "cuda/pack.cuh"

namespace tfops::cuda {

// Each is one instruction, right to 2 units in the last place. Subnormals count as zero.
#define TFOPS_SPECIAL_FUNCTION(name, instruction)                           \
  TFOPS_KERNEL_CODE float name(float value) {                               \
    float result;                                                           \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value)); \
    return result;                                                          \
  }
TFOPS_SPECIAL_FUNCTION(Reciprocal, "rcp")
TFOPS_SPECIAL_FUNCTION(InverseSqrt, "rsqrt")
TFOPS_SPECIAL_FUNCTION(Sqrt, "sqrt")
TFOPS_SPECIAL_FUNCTION(Log2, "lg2")
TFOPS_SPECIAL_FUNCTION(Exp2, "ex2")
#undef TFOPS_SPECIAL_FUNCTION

TFOPS_KERNEL_CODE double Reciprocal(double value) { return 1 / value; }

// Keeps a subnormal result, for a few more instructions, but has no branch as a division does.
TFOPS_KERNEL_CODE float FullRangeReciprocal(float value) {
  float result;
  asm("rcp.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}
TFOPS_KERNEL_CODE double FullRangeReciprocal(double value) { return 1 / value; }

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
  return {factor, Generate<N>([&](int i) { return factor[i] * Reciprocal(base[i]); })};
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
  return {factor, factor / base};
}

}  // namespace tfops::cuda
