// Asks for memory before it is needed.
#pragma once

#include <cstdint>

#include "core/macros.h"

namespace tfops::cpu {

template <class T>
inline constexpr int kPerCacheLine = 64 / sizeof(T);

// A hint for `elements` past `address`, which may lie outside the tensor.
template <class T>
TFOPS_INLINE void PrefetchAhead(const T* address, int64_t elements) {
  const auto ahead = reinterpret_cast<std::uintptr_t>(address) + elements * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), /*rw=*/0, /*locality=*/2);
}

}  // namespace tfops::cpu
