// Moves a few planes into the lanes of vectors and back, within the cache.
#pragma once

#include "cpu/simd/shuffle.h"
#include "cpu/simd/simd.h"

namespace tfops::cpu::TFOPS_ISA {

template <int N, class Bits>
TFOPS_INLINE void SwapBlockAxes(const Bits* source, int64_t source_pitch, Bits* target,
                                int64_t target_pitch) {
  using V = Vector<Bits, N>;
  V rows[N];
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) rows[i] = LoadBytes<V>(source + i * source_pitch);
#pragma GCC unroll 4
  for (int round = 1; round < N; round *= 2) {
    V zipped[N];
#pragma GCC unroll 8
    for (int i = 0; i < N / 2; ++i) {
      zipped[2 * i] = Zip<0>(rows[i], rows[i + N / 2]);
      zipped[2 * i + 1] = Zip<1>(rows[i], rows[i + N / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < N; ++i) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) std::memcpy(target + i * target_pitch, &rows[i], sizeof(V));
}

// Copies between `planes` runs of `count` elements, `pitch` apart, and `count` vectors of `kLanes`,
// in the largest square blocks that fit. The last block of each axis overlaps the one before.
template <int kLanes, bool kToLanes, int kBlock, class Bits>
__attribute__((noinline)) void Interleave(const Bits* source, Bits* target, int planes,
                                          int64_t pitch, int64_t count) {
  if constexpr (kBlock > 1) {
    constexpr int kSmaller = kBlock * sizeof(Bits) > 16 ? 16 / sizeof(Bits) : kBlock > 8 ? 8 : 1;
    if (planes < kBlock || count < kBlock) {
      return Interleave<kLanes, kToLanes, kSmaller>(source, target, planes, pitch, count);
    }
  }
  const int64_t next_task = count == pitch ? kLanes * pitch : count;
  for (int next_plane = 0; next_plane < planes; next_plane += kBlock) {
    for (int64_t next = 0; next < count; next += kBlock) {
      const int64_t plane = Min(next_plane, planes - kBlock), i = Min(next, count - kBlock);
      const int64_t in_planes = plane * pitch + i, in_lanes = i * kLanes + plane;
      if (kBlock > 1 && next * sizeof(Bits) % 64 == 0) {
        for (int p = 0; p < kBlock; ++p) {
          PrefetchAhead(kToLanes ? source : target, in_planes + p * pitch + next_task);
        }
      }
      if constexpr (kBlock == 1) {
        std::memcpy(target + (kToLanes ? in_lanes : in_planes),
                    source + (kToLanes ? in_planes : in_lanes), sizeof(Bits));
      } else if constexpr (kToLanes) {
        SwapBlockAxes<kBlock>(source + in_planes, pitch, target + in_lanes, kLanes);
      } else {
        SwapBlockAxes<kBlock>(source + in_lanes, kLanes, target + in_planes, pitch);
      }
    }
  }
}

// Only AVX-512 zips a whole vector in one instruction.
template <int kLanes, class T>
inline constexpr int kLargestBlock =
    kVectorBytes == 64 && sizeof(T) >= 4 && sizeof(T) * kLanes <= 64
        ? kLanes
        : Min<int>(kLanes, 16 / sizeof(T));

template <class T>
using BitsOf = std::conditional_t<sizeof(T) <= 2,
                                  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <int kLanes, class T>
TFOPS_INLINE void PlanesToLanes(const T* planes, void* lanes, int plane_count, int64_t pitch,
                                int64_t count) {
  Interleave<kLanes, true, kLargestBlock<kLanes, T>>(reinterpret_cast<const BitsOf<T>*>(planes),
                                                     static_cast<BitsOf<T>*>(lanes), plane_count,
                                                     pitch, count);
}

template <int kLanes, class T>
TFOPS_INLINE void LanesToPlanes(const void* lanes, T* planes, int plane_count, int64_t pitch,
                                int64_t count) {
  Interleave<kLanes, false, kLargestBlock<kLanes, T>>(static_cast<const BitsOf<T>*>(lanes),
                                                      reinterpret_cast<BitsOf<T>*>(planes),
                                                      plane_count, pitch, count);
}

}  // namespace tfops::cpu::TFOPS_ISA
