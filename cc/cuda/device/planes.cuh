// A thread's lanes as one cell of successive planes, which then share the work of finding it.
#pragma once

#include "cuda/device/memory.cuh"

namespace tfops::cuda {

// `plane` is the number of cells in each.
template <int N, class T>
TFOPS_KERNEL_CODE Pack<T, N> LoadPlanesIf(bool condition, const T* source, int plane, T fill) {
  // Seeing that it never changes, the compiler would widen it, and take two instructions a step.
  asm volatile("" : "+r"(plane));
  return Generate<N>([&](int i) {
    source = Opaque(i == 0 ? source : source + plane);
    return LoadPackIf<1>(condition, source, fill)[0];
  });
}

template <class T, int N>
TFOPS_KERNEL_CODE void StorePlanes(T* target, int plane, const Pack<T, N>& values) {
#pragma unroll
  for (int i = 0; i < N; ++i, target += plane) *target = values[i];
}

}  // namespace tfops::cuda
