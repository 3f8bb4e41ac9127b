// Applies an op at a site, by a shorter way where the instruction set has one.
#pragma once

#include "common/window_ops.h"
#include "cpu/site.h"

namespace tfops::cpu::TFOPS_ISA {

template <class Op, class Site>
TFOPS_INLINE void Apply(const Op& op, const Site& site) {
  op(site);
}

#ifdef __AVX2__
// The rule for NaN doubles the work of a maximum, and makes each tap wait for the last one's
// comparison. The sum of the taps shows whether it is needed.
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
    const int64_t step = kRows > 0 ? tap.d * site.frame.cell_step[0] + tap.h * kColumns + tap.w
                                   : tap.cell - site.FirstCell();
#ifdef __AVX512F__
    cell = value > best ? V::SplatInt(step) : cell;
    best = _mm512_maskz_max_ps(0xffff, value, best);
#else
    // Cheaper than a blend: a later winner has a later cell.
    const V::Int won = (value > best) & V::SplatInt(step);
    cell = won > cell ? won : cell;
    best = _mm256_max_ps(value, best);
#endif
    sum += value;
  });
#ifdef __AVX512F__
  const int nan_lanes = _mm512_cmp_ps_mask(sum, sum, _CMP_UNORD_Q);
#else
  const int nan_lanes = _mm256_movemask_ps(BitCast<__m256>(sum != sum));
#endif
  if (__builtin_expect(nan_lanes, 0)) return op(site);
  site.Store(op.y, best);
  if constexpr (!std::is_void_v<Offset>)
    site.StoreCells(op.offsets, cell + V::SplatInt(site.FirstCell()));
}
#endif

}  // namespace tfops::cpu::TFOPS_ISA
