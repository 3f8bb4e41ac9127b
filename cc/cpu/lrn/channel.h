// The channel of each lane, as a sweep moves along a flat tensor with channels last.
#pragma once

#include "cpu/simd/simd.h"

namespace tfops::cpu::TFOPS_ISA {

template <class S>
struct Channel {
  using V = Simd<S>;
  static constexpr int kLanes = V::kLanes;
  typename V::Int index = {}, count, step;

  TFOPS_INLINE Channel(int64_t element, int64_t channels) {
    int64_t first = element % channels;
    // Only the distance to the ends matters, and the limit on work keeps windows far shorter than
    // this, so the middle of a huge axis can be cut out to fit the lanes' integers.
    constexpr int64_t kLongest = int64_t{1} << 30;
    if (channels > kLongest) {
      if (first > kLongest / 2) first = Max(kLongest / 2, kLongest - (channels - first));
      channels = kLongest;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      index[lane] = static_cast<typename V::IntScalar>(first);
      if (++first == channels) first = 0;
    }
    count = V::SplatInt(channels);
    step = V::SplatInt(kLanes % channels);
  }

  TFOPS_INLINE void Advance() {
    index += step;
    index -= count & (index >= count);
  }
};

}  // namespace tfops::cpu::TFOPS_ISA
