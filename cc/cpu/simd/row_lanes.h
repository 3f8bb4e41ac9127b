// Lanes that run along a row of a plane: strided loads, interleaved stores, and safe margins.
#pragma once

#include <optional>

#include "cpu/simd/shuffle.h"
#include "cpu/simd/simd.h"
#include "cpu/workspace.h"

namespace tfops::cpu::TFOPS_ISA {

// Lane i holds source[i * kStride]. Reads `kStride` whole vectors.
template <int kStride, class T>
TFOPS_INLINE Simd<float>::Real LoadStrided(const T* source) {
  using V = Simd<float>;
  if constexpr (kStride == 1) {
    return V::Load(source);
  } else if constexpr (kStride == 2) {
    return Shuffle<Even>(V::Load(source), V::Load(source + V::kLanes));
  } else {
    return Shuffle<LastThirds>(Shuffle<FirstThirds>(V::Load(source), V::Load(source + V::kLanes)),
                               V::Load(source + 2 * V::kLanes));
  }
}

// Stores the first `count` of the elements that alternate between the `kPhases` vectors.
template <int kPhases, class T>
TFOPS_INLINE void StoreInterleaved(T* target, const Simd<float>::Real (&phases)[kPhases],
                                   int count) {
  using V = Simd<float>;
  if constexpr (kPhases == 1) {
    V::Store(target, phases[0], count);
  } else {
    V::Store(target, Zip<0>(phases[0], phases[1]), Min(count, +V::kLanes));
    if (count > V::kLanes) {
      V::Store(target + V::kLanes, Zip<1>(phases[0], phases[1]), count - V::kLanes);
    }
  }
}

// Elements [begin, end) of a tensor, with readable memory around them: in place, or else a copy.
template <class T>
class WithMargins {
 public:
  TFOPS_INLINE WithMargins(const T* tensor, int64_t size, int64_t begin, int64_t end,
                           int64_t margin)
      : first_(tensor + begin) {
    if (begin >= margin && end + margin <= size) return;
    T* const copy = copy_.emplace((end - begin + 2 * margin) * sizeof(T)).template As<T>() + margin;
    std::memcpy(copy, first_, (end - begin) * sizeof(T));
    first_ = copy;
  }

  TFOPS_INLINE const T* First() const { return first_; }

 private:
  const T* first_;
  std::optional<Workspace> copy_;
};

// Fetches memory that a later band will need, `kElements` at each step, so that it arrives while
// this band is computed.
template <int kElements, class T>
class Lookahead {
 public:
  TFOPS_INLINE Lookahead(const T* start, int64_t distance) : start_(start), ahead_(distance) {}

  TFOPS_INLINE void Step() {
    for (int i = 0; i < kElements; i += kPerCacheLine<T>) PrefetchAhead(start_, ahead_ + i);
    ahead_ += kElements;
  }

 private:
  const T* start_;
  int64_t ahead_;
};

}  // namespace tfops::cpu::TFOPS_ISA
