// LRN's powers of its base, a vector at a time.
#pragma once

#include <cfloat>

#include "cpu/simd/power.h"
#include "ops/lrn.h"

namespace tfops::cpu::TFOPS_ISA {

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
