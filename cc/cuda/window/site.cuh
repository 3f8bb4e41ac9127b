// The GPU's sites for the ops of window/site.h: one position, and a few channels or images.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/memory.cuh"
#include "cuda/device/special_functions.cuh"
#include "window/site.h"
#include "window/spacing.h"

namespace tfops::cuda {

template <class Offset>
TFOPS_KERNEL_CODE int NarrowedCell(Offset cell) {
  return static_cast<int>(cell) == cell ? static_cast<int>(cell) : kNoCell;
}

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
  static TFOPS_KERNEL_CODE Real Sqrt(const Real& value) {
    return Generate<N>([&](int i) { return sqrt(value[i]); });
  }
  static TFOPS_KERNEL_CODE Real InverseSqrt(const Real& value) {
    return Generate<N>([&](int i) { return rsqrt(value[i]); });
  }
  static TFOPS_KERNEL_CODE Real Raise(const Real& base, S exponent) {
    return Generate<N>([&](int i) { return Power(base[i], exponent); });
  }
};

// The lanes are adjacent channels or, with `kSpread`, one channel of successive images. Taps are
// visited in unrolled groups of `kColumns`, so that a group's loads are in flight together.
template <class S, int N, class Index, class Along, Direction kDirection, bool kSpread,
          int kColumns, bool kLong>
struct Site : Lanes<S, N> {
  using Real = Pack<S, N>;
  using Int = Pack<int, N>;
  static constexpr bool kLongSums = kLong;

  const Along (&axes)[kAxes];  // Each a DenseAxis or a SpacedAxis.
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
      return Generate<N>([&](int i) { return NarrowedCell(cells[i]); });
    }
    TFOPS_KERNEL_CODE S InverseDivisor(const Counting<S>& counting) const {
      return real ? Reciprocal(site.DivisorOf(d, h, w, counting)) : 0;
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
        const Index slice = reach[0].first + d * axes[0].tap_step;
        const Index line = reach[1].first + h * axes[1].tap_step;
        const Index row = (slice * height + line) * width;
#pragma unroll 1
        for (Index first = 0; first < reach[2].count; first += kColumns) {
#pragma unroll
          for (int j = 0; j < kColumns; ++j) {
            const Index w = first + j, column = reach[2].first + w * axes[2].tap_step;
            visit(Tap{*this, j == 0 || w < reach[2].count, (row + column) * inner, Cell(d, h, w),
                      slice, line, column});
          }
        }
      }
    }
  }

  TFOPS_KERNEL_CODE int FirstCell() const { return Cell(0, 0, 0); }
  TFOPS_KERNEL_CODE S Divisor(const Counting<S>& counting) const {
    return DivisorOf(position[0], position[1], position[2], counting);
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
      cell = cell * static_cast<unsigned>(axes[a].CellRange()) +
             static_cast<unsigned>(reach[a].cell) +
             static_cast<unsigned>(steps[a]) * static_cast<unsigned>(axes[a].CellStep());
    }
    return static_cast<int>(cell);
  }

  TFOPS_KERNEL_CODE S DivisorOf(Index d, Index h, Index w, const Counting<S>& counting) const {
    const Index cells = axes[0].CountedCells(d, counting.padding) *
                        axes[1].CountedCells(h, counting.padding) *
                        axes[2].CountedCells(w, counting.padding);
    // The choice would cost a dense gradient a third of its speed.
    constexpr bool kMayBeFixed = !std::is_same_v<Along, DenseAxis<kDirection, Index>>;
    return kMayBeFixed && counting.fixed != 0 ? counting.fixed : static_cast<S>(cells);
  }
};

}  // namespace tfops::cuda
