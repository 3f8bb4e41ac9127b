// Stochastic inference in parts: runs of cells are summed up, and then joined like single cells.
#pragma once

#include "common/stochastic_ops.h"
#include "cuda/site.cuh"

namespace tfops::cuda {

template <class T>
TFOPS_KERNEL_CODE float WeightOfCell(T value) {
  return WeightOf<Lanes<float, 1>>(Repeat<1>(Widen(value)))[0];
}

// 0 for a subnormal total, whose inverse would overflow. The scale keeps a subnormal inverse.
TFOPS_KERNEL_CODE float InverseTotal(float total) {
  const float scale = total > 1 ? 0.25f : 1;
  return total < FLT_MIN ? 0 : Reciprocal(total * scale) * scale;
}

// A mean stays in range where a sum of squares would not.
struct WeightedRun {
  float total = 0;
  float mean = 0;
};

// Joins part(0) to part(kParts - 1).
template <int kParts, class F>
TFOPS_KERNEL_CODE WeightedRun JoinRuns(F&& part) {
  float total = part(0).total;
#pragma unroll
  for (int i = 1; i < kParts; ++i) total += part(i).total;
  const float inverse = InverseTotal(total);
  float mean = 0;
#pragma unroll
  for (int i = 0; i < kParts; ++i) mean += part(i).mean * (part(i).total * inverse);
  return {total, mean};
}

template <int kCells>
TFOPS_KERNEL_CODE WeightedRun JoinCells(const float* weights) {
  return JoinRuns<kCells>([&](int i) { return WeightedRun{weights[i], weights[i]}; });
}

}  // namespace tfops::cuda
