// The GPU's sites for the ops of window/site.h: one position, and a few channels or images.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/memory.cuh"
#include "cuda/device/special_functions.cuh"
#include "window/site.h"

namespace tfops::cuda {

// What every site offers to an op, wherever its taps come from.
template <class S, int N>
struct Lanes {
  using Scalar = S;
  using Real = Pack<S, N>;
  using Int = Pack<int, N>;

  static TFOPS_KERNEL_CODE Real Splat(S value) { return Repeat<N>(value); }
  static TFOPS_KERNEL_CODE Int SplatInt(int value) { return Repeat<N>(value); }
  template <class V>
  static TFOPS_KERNEL_CODE V Select(const Pack<bool, N>& mask, const V& if_true,
                                    const V& if_false) {
    return Generate<N>([&](int i) { return mask[i] ? if_true[i] : if_false[i]; });
  }
  static TFOPS_KERNEL_CODE Real Larger(const Real& value, const Real& best,
                                       const Pack<bool, N>& wins) {
    return Select(wins, value, best);
  }
  static TFOPS_KERNEL_CODE bool Any(const Pack<bool, N>& mask) {
    bool any = false;
#pragma unroll
    for (int i = 0; i < N; ++i) any |= mask[i];
    return any;
  }
  static TFOPS_KERNEL_CODE Real Abs(const Real& value) {
    return Generate<N>([&](int i) { return fabs(value[i]); });
  }
  static TFOPS_KERNEL_CODE Real Inverse(const Real& value) {
    return Generate<N>([&](int i) { return FullRangeReciprocal(value[i]); });
  }
};

// The lanes are adjacent channels or, with `kSpread`, one channel of successive images. Taps are
// visited in unrolled groups of `kColumns`, so that a group's loads are in flight together.
template <class S, int N, class Index, Direction kDirection, bool kSpread, int kColumns, bool kLong>
struct Site : Lanes<S, N> {
  using Real = Pack<S, N>;
  using Int = Pack<int, N>;
  static constexpr bool kLongSums = kLong;

  const BasicAxis<Index> (&axes)[kAxes];
  Index inner;
  Index source_lane_step, target_lane_step;
  Index position[kAxes];
  Reach<Index> reach[kAxes];
  int64_t source_image;  // The element of this site's channel, at the source's first position.
  int64_t target;

  struct Tap {
    const Site& site;
    bool real;
    Index source;
    int cell;
    Index d, h, w;

    template <class T>
    TFOPS_KERNEL_CODE Real Load(const T* tensor, S fill) const {
      return Widen(LoadLanes(real, Opaque(tensor + site.source_image), source,
                             site.source_lane_step, FillValue<T>(fill)));
    }
    // An extra tap may match its cell, but then its value is zero.
    template <class Offset>
    TFOPS_KERNEL_CODE Int LoadCells(const Offset* offsets) const {
      const auto cells = LoadLanes(real, Opaque(offsets + site.source_image), source,
                                   site.source_lane_step, Offset{0});
      return Generate<N>([&](int i) {
        const int narrowed = static_cast<int>(cells[i]);
        return narrowed == cells[i] ? narrowed : kNoCell;
      });
    }
    TFOPS_KERNEL_CODE S InverseDivisor(bool count_padding) const {
      return real ? Reciprocal(site.DivisorOf(d, h, w, count_padding)) : 0;
    }
  };

  template <class F>
  TFOPS_KERNEL_CODE void ForEachTap(F&& visit) const {
    const Index height = SourceSize<kDirection>(axes[1]);
    const Index width = SourceSize<kDirection>(axes[2]);
#pragma unroll 1
    for (Index d = 0; d < reach[0].count; ++d) {
#pragma unroll 1
      for (Index h = 0; h < reach[1].count; ++h) {
        const Index row = ((reach[0].first + d) * height + reach[1].first + h) * width;
#pragma unroll 1
        for (Index first = 0; first < reach[2].count; first += kColumns) {
#pragma unroll
          for (int j = 0; j < kColumns; ++j) {
            const Index w = first + j, column = reach[2].first + w;
            visit(Tap{*this, j == 0 || w < reach[2].count, (row + column) * inner, Cell(d, h, w),
                      reach[0].first + d, reach[1].first + h, column});
          }
        }
      }
    }
  }

  TFOPS_KERNEL_CODE int FirstCell() const { return Cell(0, 0, 0); }
  TFOPS_KERNEL_CODE S Divisor(bool count_padding) const {
    return DivisorOf(position[0], position[1], position[2], count_padding);
  }

  template <class T>
  TFOPS_KERNEL_CODE Real Load(const T* tensor) const {
    const auto values = Widen(LoadLanes(true, tensor + target, 0, target_lane_step, T{}));
    return Generate<N>([&](int i) { return static_cast<S>(values[i]); });
  }
  template <class T>
  TFOPS_KERNEL_CODE void Store(T* tensor, const Real& values) const {
    StoreLanes(tensor + target, Narrow<T>(values));
  }
  template <class Offset>
  TFOPS_KERNEL_CODE void StoreCells(Offset* offsets, const Int& cells) const {
    StoreLanes(offsets + target, Generate<N>([&](int i) { return static_cast<Offset>(cells[i]); }));
  }

  template <class T>
  static TFOPS_KERNEL_CODE Pack<T, N> LoadLanes(bool real, const T* base, Index element,
                                                Index lane_step, T fill) {
    if constexpr (kSpread) {
      return Generate<N>(
          [&](int i) { return LoadPackIf<1>(real, base + (element + i * lane_step), fill)[0]; });
    } else {
      return LoadPackIf<N>(real, base + element, fill);
    }
  }
  template <class T>
  TFOPS_KERNEL_CODE void StoreLanes(T* first, const Pack<T, N>& values) const {
    if constexpr (kSpread) {
#pragma unroll
      for (int i = 0; i < N; ++i) first[i * target_lane_step] = values[i];
    } else {
      StorePack(first, values);
    }
  }

  // Unsigned, because an extra tap's cell may overflow.
  TFOPS_KERNEL_CODE int Cell(Index d, Index h, Index w) const {
    const Index steps[] = {d, h, w};
    unsigned cell = 0;
#pragma unroll
    for (int a = 0; a < kAxes; ++a) {
      cell = cell * static_cast<unsigned>(axes[a].length) + static_cast<unsigned>(reach[a].cell) +
             static_cast<unsigned>(steps[a]) * static_cast<unsigned>(CellStep<kDirection>(axes[a]));
    }
    return static_cast<int>(cell);
  }

  TFOPS_KERNEL_CODE S DivisorOf(Index d, Index h, Index w, bool count_padding) const {
    return static_cast<S>(CountedCells(axes[0], d, count_padding) *
                          CountedCells(axes[1], h, count_padding) *
                          CountedCells(axes[2], w, count_padding));
  }
};

}  // namespace tfops::cuda
