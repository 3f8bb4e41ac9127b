// Applies an op at a site, by a shorter way where the instruction set has one.
#pragma once

#include "common/window_ops.h"
#include "cpu/site.h"

namespace tfops::cpu::TFOPS_ISA {

template <class Op, class Site>
TFOPS_INLINE void Apply(const Op& op, const Site& site) {
  op(site);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// Without mask registers, the rule for NaN doubles the work of a maximum. The sum of the taps shows
// whether it is needed.
template <class T, class Offset, int kRows, int kColumns, bool kDeep>
TFOPS_INLINE void Apply(const MaxPool<T, Offset>& op,
                        const Site<float, kRows, kColumns, kDeep, false>& site) {
  using V = Simd<float>;
  // Only whole rows of the window lie a constant number of cells apart.
  if (kRows > 0 && site.frame.cell_step[1] != kColumns) return op(site);
  V::Real best = V::Splat(-INFINITY), sum = {};
  V::Int cell = {};
  site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
    const V::Real value = tap.Load(op.x, 0);
    if (kRows > 0 && tap.d + tap.h + tap.w == 0) {
      best = sum = value;
      return;
    }
    // A later winner has a later cell.
    const int64_t step = kRows > 0 ? tap.d * site.frame.cell_step[0] + tap.h * kColumns + tap.w
                                   : tap.cell - site.FirstCell();
    const V::Int won = (value > best) & V::SplatInt(step);
    cell = won > cell ? won : cell;
    best = _mm256_max_ps(value, best);
    sum += value;
  });
  if (__builtin_expect(_mm256_movemask_ps(BitCast<__m256>(sum != sum)), 0)) return op(site);
  site.Store(op.y, best);
  if constexpr (!std::is_void_v<Offset>)
    site.StoreCells(op.offsets, cell + V::SplatInt(site.FirstCell()));
}
#endif

}  // namespace tfops::cpu::TFOPS_ISA
