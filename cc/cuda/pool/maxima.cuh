// Running maxima of a thread's lanes, each with the cell that it came from.
#pragma once

#include "cuda/device/pack.cuh"
#include "ops/pool.h"

namespace tfops::cuda {

// 16-bit values are compared two to a register, without conversion.
template <class T, int N>
class Maxima {
  static constexpr bool kPaired = sizeof(T) == 2 && N % 2 == 0;
  static constexpr int kWords = kPaired ? N / 2 : N;
  static constexpr unsigned kEachLane = kPaired ? 0x10001 : 1;
  using Value = std::conditional_t<kPaired, unsigned, ComputeType<T>>;
  using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;

 public:
  Maxima() = default;

  template <class F>
  TFOPS_KERNEL_CODE Maxima(const Pack<T, N>& values, F&& cell_of_lane) {
    cells_ = Generate<kWords>([&](int i) -> unsigned {
      return kPaired ? cell_of_lane(2 * i) + 0x10000 * cell_of_lane(2 * i + 1) : cell_of_lane(i);
    });
    if constexpr (kPaired) {
      values_ = BitCast<Pack<Value, kWords>>(values);
    } else {
      values_ = Widen(values);
    }
  }

  // NaN wins, and the earlier of equals stays.
  TFOPS_KERNEL_CODE Maxima operator+(const Maxima& later) const {
    Maxima best;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kPaired) {
        const Pair own = AsPair(values_[i]);
        const unsigned wins = __hgtu2_mask(AsPair(later.values_[i]), own) & __heq2_mask(own, own);
        best.values_[i] = (later.values_[i] & wins) | (values_[i] & ~wins);
        best.cells_[i] = (later.cells_[i] & wins) | (cells_[i] & ~wins);
      } else {
        const bool wins = Beats(later.values_[i], values_[i]);
        best.values_[i] = wins ? later.values_[i] : values_[i];
        best.cells_[i] = wins ? later.cells_[i] : cells_[i];
      }
    }
    return best;
  }

  TFOPS_KERNEL_CODE Pack<T, N> Values() const {
    if constexpr (kPaired) {
      return BitCast<Pack<T, N>>(values_);
    } else {
      return Narrow<T>(values_);
    }
  }

  TFOPS_KERNEL_CODE Pack<std::uint8_t, N> CellsFrom(unsigned origin) const {
    const auto cells = cells_ - Repeat<kWords>(origin * kEachLane);
    if constexpr (kPaired && N % 4 == 0) {
      return BitCast<Pack<std::uint8_t, N>>(Generate<N / 4>(
          [&](int i) { return __byte_perm(cells[2 * i], cells[2 * i + 1], 0x6420); }));
    } else if constexpr (kPaired) {
      return BitCast<Pack<std::uint8_t, 2>>(
          static_cast<unsigned short>(__byte_perm(cells[0], 0, 0x20)));
    } else {
      return Generate<N>([&](int i) { return static_cast<std::uint8_t>(cells[i]); });
    }
  }

 private:
  static TFOPS_KERNEL_CODE Pair AsPair(unsigned bits) {
    return *reinterpret_cast<const Pair*>(&bits);
  }

  Pack<Value, kWords> values_;
  Pack<unsigned, kWords> cells_;
};

}  // namespace tfops::cuda
