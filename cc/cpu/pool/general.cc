// Max and average pooling over any window.
#include "cpu/window/general.h"

#include "ops/pool.h"

namespace tfops::cpu::TFOPS_ISA {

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
    if constexpr (kVectorBytes == 64) {
      cell = value > best ? V::SplatInt(step) : cell;
    } else {
      // Cheaper than a blend: a later winner has a later cell.
      const V::Int won = (value > best) & V::SplatInt(step);
      cell = won > cell ? won : cell;
    }
    best = LargerOrSecond(value, best);
    sum += value;
  });
  if (__builtin_expect(AnyNan(sum), 0)) return op(site);
  site.Store(op.y, best);
  if constexpr (!std::is_void_v<Offset>)
    site.StoreCells(op.offsets, cell + V::SplatInt(site.FirstCell()));
}
#endif

extern constexpr auto kPoolGeneral = GeneralKernel<PoolPlan>();

}  // namespace tfops::cpu::TFOPS_ISA
