// Stochastic inference in parts: runs of cells are summed up, and then joined like single cells.
#pragma once

#include "cuda/window/site.cuh"
#include "ops/stochastic.h"

namespace tfops::cuda {

template <class T>
TFOPS_KERNEL_CODE float WeightOfCell(T value) {
  return WeightOf<Lanes<float, 1>>(Repeat<1>(Widen(value)))[0];
}

// Totals are kept times this, so that those of a walk's windows cannot overflow. A power of two
// changes no digit.
inline constexpr float kTotalScale = 0x1p-6f;

// 0 for a subnormal total, whose inverse would overflow. The scale keeps a subnormal inverse.
TFOPS_KERNEL_CODE float InverseTotal(float total) {
  const float scale = total > 1 ? 0.25f : 1;
  return total < FLT_MIN ? 0 : Reciprocal(total * scale) * scale;
}

// A mean stays in range where a sum of squares would not.
struct WeightedRun {
  float total = 0;  // Times kTotalScale.
  float mean = 0;
};

template <int kRuns>
TFOPS_KERNEL_CODE WeightedRun JoinRuns(const WeightedRun* runs) {
  float total = runs[0].total;
#pragma unroll
  for (int i = 1; i < kRuns; ++i) total += runs[i].total;
  const float inverse = InverseTotal(total);
  float mean = 0;
#pragma unroll
  for (int i = 0; i < kRuns; ++i) mean += runs[i].mean * (runs[i].total * inverse);
  return {total, mean};
}

template <int kCells>
TFOPS_KERNEL_CODE WeightedRun JoinCells(const float* weights) {
  float total = weights[0] * kTotalScale;
#pragma unroll
  for (int i = 1; i < kCells; ++i) total = fmaf(weights[i], kTotalScale, total);
  const float inverse = InverseTotal(total) * kTotalScale;
  float mean = 0;
#pragma unroll
  for (int i = 0; i < kCells; ++i) mean += weights[i] * (weights[i] * inverse);
  return {total, mean};
}

}  // namespace tfops::cuda
