// Reciprocals, roots and logarithms from the special function unit.
#pragma once

#include "core/macros.h"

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

// Out of line, as these are long. Near 1, Log2's error would be too large a part of its result.
inline __device__ __noinline__ float Power(float base, float exponent) {
  return exp2f(exponent * log2f(base));
}
inline __device__ __noinline__ double Power(double base, double exponent) {
  return pow(base, exponent);
}

}  // namespace tfops::cuda
