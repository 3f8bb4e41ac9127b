// How a windowed op is written once, for the CPU and the GPU: as what it computes at one site.
//
// A site is one target position, and a few lanes that share a window. It offers:
//   Real, Int, Scalar          the lanes, with the usual operators, and one lane of a Real
//   Splat, SplatInt            the same value in every lane
//   Select(mask, a, b)         lane by lane
//   Larger(value, best, wins)  Select(wins, value, best), for a maximum
//   Abs, Inverse, Sqrt, InverseSqrt, Raise(base, exponent)   lane by lane
//   Any(mask)                  whether the mask holds in some lane, to skip a rare case
//   kLongSums                  whether the site's sums are past the op's kMostPlainTerms
//   Load, Store, StoreCells    the target position of a tensor shaped like the target
//   FirstCell()                the offset in its window of the first tap
//   Divisor(counting)          the cells that an average of this window counts
//   ForEachTap(visit)          the source positions within reach, in row-major order
// A tap offers:
//   cell                       its offset in the window
//   Load(tensor, fill), LoadCells   its position of a tensor shaped like the source
//   InverseDivisor(counting)   backward, one over the Divisor of its window
// A site may visit extra taps, whose loads give `fill` or no cell.
//
// An op also has ForEachTensor(visit), which calls visit(pointer, Use) for each of its tensors.
#pragma once

#include <cmath>

#include "window/plan.h"

namespace tfops {

inline constexpr int kNoCell = -1;  // 255 as a byte.

// How an op touches a tensor, for a kernel that works on copies.
enum class Use { kTapped, kRead, kWritten };

// What an average divides by.
template <class S>
struct Counting {
  bool padding;  // Whether a window's cells in the padding count.
  S fixed;       // Replaces the count, unless 0.
};

// A plain sum of this many equal terms is off by up to 8e-6 in float32.
inline constexpr int64_t kMostPlainTerms = 256;

// The base of an op. It restates whichever of these do not suit it.
template <class T, Direction kWay>
struct SiteOp {
  using Value = T;
  static constexpr Direction kDirection = kWay;
  static constexpr int64_t kMostPlainTerms = tfops::kMostPlainTerms;  // 0 if it sums nothing.
  // Whether it takes so much of a network's time that it earns code for particular windows.
  static constexpr bool kCommon = false;
  static constexpr bool kDivides = false;  // If so, it has a `counting`.
};

template <class Op>
TFOPS_INLINE bool HasLongSums(const Geometry& geometry) {
  return Op::kMostPlainTerms > 0 && geometry.MostTaps<Op::kDirection>() > Op::kMostPlainTerms;
}

// A sum whose error, with `kLong`, does not grow with its length. It is taken in blocks, and what
// the total rounds off one block starts the next.
template <class Lanes, bool kLong = Lanes::kLongSums, unsigned kBlock = 32>
class Sum {
  using Real = typename Lanes::Real;

 public:
  TFOPS_KERNEL_CODE Sum() : total_(Lanes::Splat(0)), block_(total_) {}

  TFOPS_KERNEL_CODE void Add(const Real& term) {
    block_ = block_ + term;
    if (kLong && ++terms_ % kBlock == 0) Carry(total_, block_);
  }
  TFOPS_KERNEL_CODE Real Total() const { return kLong ? total_ + block_ : block_; }

  // Moves `block` into `total`, and leaves exactly what did not fit (Knuth's two-sum).
  static TFOPS_KERNEL_CODE void Carry(Real& total, Real& block) {
    const Real sum = total + block, taken = sum - total;
    const Real lost = (total - (sum - taken)) + (block - taken);
    total = sum;
    block = Lanes::Select(lost == lost, lost, Lanes::Splat(0));  // An infinite sum stays so.
  }

 private:
  Real total_, block_;
  unsigned terms_ = 0;
};

// Sums term(tap) over the site's taps.
template <class Site, class F>
TFOPS_KERNEL_CODE auto SumOverTaps(const Site& site, F&& term) {
  Sum<Site> sum;
  site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA { sum.Add(term(tap)); });
  return sum.Total();
}

}  // namespace tfops
