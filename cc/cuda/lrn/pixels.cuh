// How a thread that sweeps along the channels loads and stores its pixels.
#pragma once

#include "cuda/device/memory.cuh"

namespace tfops::cuda {

// `N` pixels that are one aligned load in every channel.
template <class T, int N>
struct AlignedPixels {
  static constexpr int kLanes = N;
  static constexpr int kHalo = 0;  // The threads at the start of a warp that store nothing.
  int pixel, pixels;               // The first of them, and those of a plane.

  TFOPS_KERNEL_CODE Pack<T, N> LoadIf(bool real, const T* own, bool /*odd_channel*/) const {
    return LoadPackIf<N>(real, own, T{});
  }
  TFOPS_KERNEL_CODE void StoreIf(bool real, T* own, bool /*odd_channel*/,
                                 const Pack<float, N>& values) const {
    StorePackIf(real, own, Narrow<T>(values));
  }
};

// Two 16-bit pixels where planes have an odd size, so that an odd channel's pair lies across two
// words. There a thread stores the earlier word, for which a warp's first thread only supplies a
// half.
template <class T>
struct StraddlingPixels {
  static constexpr int kLanes = 2, kHalo = 1;
  int pixel, pixels;

  TFOPS_KERNEL_CODE Pack<T, 2> LoadIf(bool real, const T* own, bool odd_channel) const {
    if (!odd_channel) return LoadPackIf<2>(real, own, T{});
    return {LoadPackIf<2>(real, own - 1, T{})[1],
            LoadPackIf<2>(real & (pixel + 1 < pixels), own + 1, T{})[0]};
  }
  TFOPS_KERNEL_CODE void StoreIf(bool real, T* own, bool odd_channel, Pack<float, 2> values) const {
    if (odd_channel) values = {__shfl_up_sync(~0u, values[1], 1), values[0]};
    const auto word = Narrow<T>(values);
    const bool shared_word = odd_channel ? pixel == 0 : pixel + 1 == pixels;
    StorePackIf(real & !shared_word, own - odd_channel, word);
    StorePackIf(real & shared_word, own, Repeat<1>(word[odd_channel]));
  }
};

}  // namespace tfops::cuda
