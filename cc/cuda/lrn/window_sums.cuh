// LRN's window sums, across the threads of a warp or along one thread's sweep.
//
// A window spans kRadius cells each way. With kExact that is the window; otherwise the cells
// outside it are masked off.
#pragma once

#include "cuda/device/pack.cuh"

namespace tfops::cuda {

// Given a plain conditional, the compiler branches around the shuffles, which halves the speed.
TFOPS_KERNEL_CODE float ZeroIfEqual(float value, int a, int b) {
  asm("{.reg .pred p; setp.eq.s32 p, %1, %2; selp.f32 %0, 0f00000000, %0, p;}"
      : "+f"(value)
      : "r"(a), "r"(b));
  return value;
}

// Sums each lane's neighbours from `before` back to `after` on, within its own line of `size`
// cells. A warp holds consecutive cells, and `place` is each one's position in its line.
template <int kRadius, bool kExact, int N>
TFOPS_KERNEL_CODE Pack<float, N> FlatSums(const Pack<float, N>& own, const Pack<int, N>& place,
                                          int before, int after, int size) {
  float span[N + 2 * kRadius];
#pragma unroll
  for (int i = 0; i < N; ++i) span[kRadius + i] = own[i];
#pragma unroll
  for (int j = 1; j <= kRadius; ++j) {
    span[kRadius - j] = __shfl_up_sync(~0u, own[N - 1 - (j - 1) % N], CeilDiv(j, N));
    span[kRadius + N - 1 + j] = __shfl_down_sync(~0u, own[(j - 1) % N], CeilDiv(j, N));
    if constexpr (kExact) {  // Lines start only where packs do.
      span[kRadius - j] = ZeroIfEqual(span[kRadius - j], place[0], 0);
      span[kRadius + N - 1 + j] = ZeroIfEqual(span[kRadius + N - 1 + j], place[0], size - N);
    }
  }
  return Generate<N>([&](int i) {
    const int back = Min(before, place[i]), on = Min(after, size - 1 - place[i]);
    float sum = span[kRadius + i];
#pragma unroll
    for (int j = 1; j <= kRadius; ++j) {
      if (kExact || j <= back) sum += span[kRadius + i - j];
      if (kExact || j <= on) sum += span[kRadius + i + j];
    }
    return sum;
  });
}

// The last 2 * kRadius + 1 values of a sweep. Unrolling turns the shifts into renamings.
template <int kRadius, bool kExact, int N>
struct Recent {
  Pack<float, N> values[2 * kRadius + 1] = {};

  TFOPS_KERNEL_CODE void Push(const Pack<float, N>& value) {
#pragma unroll
    for (int j = 0; j < 2 * kRadius; ++j) values[j] = values[j + 1];
    values[2 * kRadius] = value;
  }

  template <bool kSquares>
  TFOPS_KERNEL_CODE Pack<float, N> SumAroundCentre(int before, int after) const {
    auto sum = kSquares ? values[kRadius] * values[kRadius] : values[kRadius];
#pragma unroll
    for (int j = -kRadius; j <= kRadius; ++j) {
      const auto& value = values[kRadius + j];
      if (j != 0 && (kExact || (j < 0 ? -j <= before : j <= after))) {
        sum = sum + (kSquares ? value * value : value);
      }
    }
    return sum;
  }
};

}  // namespace tfops::cuda
