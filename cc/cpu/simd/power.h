// Powers, a vector at a time.
#pragma once

#include <cfloat>
#include <cmath>
#include <initializer_list>

#include "cpu/simd/simd.h"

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

}  // namespace tfops::cpu::TFOPS_ISA
