// LRN's powers of its base, a vector at a time.
#pragma once

#include <cfloat>
#include <cmath>

#include "cpu/simd/simd.h"
#include "ops/lrn.h"

namespace tfops::cpu::TFOPS_ISA {

// For values that are not negative. Subnormals count as zero, as they do in TensorFlow's kernels.
TFOPS_INLINE Simd<float>::Real Log2(Simd<float>::Real value) {
  using V = Simd<float>;
  constexpr std::int32_t kSqrtHalfBits = 0x3f3504f3;
  const V::Int shifted = (BitCast<V::Int>(value) & 0x7fffffff) - kSqrtHalfBits;
  const V::Real exponent = __builtin_convertvector(shifted >> 23, V::Real);
  const V::Real mantissa = BitCast<V::Real>((shifted & 0x7fffff) + kSqrtHalfBits);
  // ln(m) = 2 atanh(z), and |z| < 0.172.
  const V::Real z = (mantissa - 1.0f) / (mantissa + 1.0f);
  const V::Real z2 = z * z;
  const V::Real series =
      1.0f + z2 * (1.0f / 3 + z2 * (1.0f / 5 + z2 * (1.0f / 7 + z2 * (1.0f / 9))));
  const V::Real result = exponent + z * static_cast<float>(2 / M_LN2) * series;
  return value < FLT_MIN ? V::Splat(-INFINITY) : value <= FLT_MAX ? result : value;
}

TFOPS_INLINE Simd<float>::Real Exp2(Simd<float>::Real value) {
  using V = Simd<float>;
  const V::Real clamped = value > -160.0f ? (value < 130.0f ? value : 130.0f) : -160.0f;
  const V::Int whole = __builtin_convertvector(clamped + 160.5f, V::Int) - 160;
  const V::Real rest = (clamped - __builtin_convertvector(whole, V::Real)) * float{M_LN2};
  V::Real series = V::Splat(1.0f / 5040);
  for (float term : {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = series * rest + term;
  }
  // Two factors, so that each stays a normal number and the product over- or underflows properly.
  const V::Int half = whole >> 1;
  const V::Real result =
      series * BitCast<V::Real>((half + 127) << 23) * BitCast<V::Real>((whole - half + 127) << 23);
  return value == value ? result : value;
}

TFOPS_INLINE Simd<float>::Real Power(Simd<float>::Real base, float exponent) {
  return Exp2(exponent * Log2(base));
}

TFOPS_INLINE Simd<double>::Real Power(Simd<double>::Real base, double exponent) {
  for (int lane = 0; lane < Simd<double>::kLanes; ++lane) {
    base[lane] = __builtin_pow(base[lane], exponent);
  }
  return base;
}

template <class S>
TFOPS_INLINE Powers<typename Simd<S>::Real> PowersOfBase(typename Simd<S>::Real base,
                                                         const LrnParams<S>& params) {
  using V = Simd<S>;
  if (params.exponent == Exponent::kThreeQuarters || params.exponent == Exponent::kHalf) {
    const auto root = S{1} / V::Sqrt(base);
    const auto factor = params.exponent == Exponent::kHalf ? root : root * V::Sqrt(root);
    return {factor, factor * (root * root)};
  }
  if (params.exponent == Exponent::kZero) return {V::Splat(1), V::Splat(0)};
  const auto factor = params.exponent == Exponent::kOne ? S{1} / base : Power(base, -params.beta);
  constexpr S kSmallest = sizeof(S) == 4 ? FLT_MIN : DBL_MIN;
  return {factor, base < kSmallest ? factor : factor / (base * params.boost)};
}

#ifdef __AVX2__
// Square roots would take longer than memory does. An estimate t of base^(-1/4) is off by a factor
// of (1 - e)^(1/4), with e = 1 - base * t^4, and two terms of a series undo that to 2 or 3 ulps.
TFOPS_INLINE Powers<Simd<float>::Real> ThreeQuarters(Simd<float>::Real base) {
  using V = Simd<float>;
  const V::Real root = RoughInverseSqrt(base), t = root * RoughInverseSqrt(root);
  const V::Real square = t * t, cube = square * t, fourth = square * square;
  const V::Real e = 1.0f - base * fourth;
  const V::Real factor = cube + cube * e * (0.75f + e * (21.0f / 32));
  const V::Real factor_over_base = factor * (fourth + fourth * (e + e * e));
  // That holds for a base from 2^-100 to 2^100, which this shift makes the lowest integers.
  constexpr unsigned kShift = 0x80000000u - ((127 - 100) << 23);
  constexpr int kLimit = INT32_MIN + (200 << 23);
  const auto rank = BitCast<V::Int>(BitCast<Vector<unsigned, V::kLanes>>(base) + kShift);
  if (__builtin_expect(AllBelow(rank, kLimit), 1)) return {factor, factor_over_base};
  // Lane by lane, so that no result depends on its neighbours.
  const auto exact = PowersOfBase<float>(base, {0, 0.75f, 0, 1, Exponent::kThreeQuarters});
  return {rank < kLimit ? factor : exact.factor,
          rank < kLimit ? factor_over_base : exact.factor_over_base};
}
#endif

template <class S>
TFOPS_INLINE Powers<typename Simd<S>::Real> PowersOf(typename Simd<S>::Real squares,
                                                     const LrnParams<S>& params) {
  const auto base = params.k + params.scale * squares;
#ifdef __AVX2__
  if constexpr (sizeof(S) == 4) {
    if (params.exponent == Exponent::kThreeQuarters) return ThreeQuarters(base);
  }
#endif
  return PowersOfBase<S>(base, params);
}

template <class S>
TFOPS_INLINE auto PowersOf(const Simd<S>& /*site*/, typename Simd<S>::Real squares,
                           const LrnParams<S>& params) {
  return PowersOf<S>(squares, params);
}

}  // namespace tfops::cpu::TFOPS_ISA
