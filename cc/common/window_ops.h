// What each windowed op computes at one position, written once for the CPU and the GPU.
//
// A backend calls an op with a `Site`: one target position, and a few lanes that share a window.
//   Site::Real, Site::Int      the lanes, with the usual operators; Site::Scalar is one Real lane
//   Splat, Select, Larger...   static helpers on lanes
//   Load, Store, StoreCells    the target position of a tensor shaped like the target
//   ForEachTap(visit)          the source positions within reach, in row-major order
// A tap has `cell`, and Load and LoadCells for a tensor shaped like the source. A backend may visit
// extra taps, whose loads give `fill` or no cell.
#pragma once

#include <cmath>
#include <type_traits>

#include "common/geometry.h"
#include "common/plan.h"

namespace tfops {

inline constexpr int kNoCell = -1;  // 255 as a byte.

// How an op touches a tensor, for a backend that works on copies.
enum class Use { kTapped, kRead, kWritten };

// Sums in blocks, so that a long window's late terms are not rounded away.
template <class Real, bool kLong>
class Sum {
 public:
  TFOPS_KERNEL_CODE explicit Sum(const Real& zero) : zero_(zero), total_(zero), block_(zero) {}

  TFOPS_KERNEL_CODE void Add(const Real& term) {
    block_ = block_ + term;
    if (kLong && ++terms_ % kBlock == 0) {
      total_ = total_ + block_;
      block_ = zero_;
    }
  }
  TFOPS_KERNEL_CODE Real Total() const { return kLong ? total_ + block_ : block_; }

 private:
  static constexpr unsigned kBlock = 1024;
  Real zero_, total_, block_;
  unsigned terms_ = 0;
};

// Whether `value` displaces `best`: NaN wins, and the first of equals stays.
template <class Real>
TFOPS_KERNEL_CODE auto Beats(const Real& value, const Real& best) {
  if constexpr (std::is_floating_point_v<Real>) {
    return !(value <= best) && best == best;
  } else {
    return ~(value <= best) & (best == best);
  }
}

// `Offset` is void for inference, which writes none.
template <class T, class Offset>
struct MaxPool {
  using Value = T;
  static constexpr Direction kDirection = Direction::kForward;
  const T* x;
  T* y;
  Offset* offsets;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(y, Use::kWritten);
    if constexpr (!std::is_void_v<Offset>) visit(offsets, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const typename Site::Scalar lowest = -INFINITY;
    auto best = Site::Splat(lowest);
    auto cell = Site::SplatInt(site.FirstCell());
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto value = tap.Load(x, lowest);
      const auto wins = Beats(value, best);
      best = Site::Larger(value, best, wins);
      cell = Site::Select(wins, Site::SplatInt(tap.cell), cell);
    });
    site.Store(y, best);
    if constexpr (!std::is_void_v<Offset>) site.StoreCells(offsets, cell);
  }
};

template <class T, class Offset>
struct PoolGradFromOffsets {
  using Value = T;
  static constexpr Direction kDirection = Direction::kBackward;
  const T* dy;
  const Offset* offsets;
  T* dx;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(dy, Use::kTapped);
    visit(offsets, Use::kTapped);
    visit(dx, Use::kWritten);
  }

  // Offsets are only ever compared, so no value of theirs can reach outside a tensor.
  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto zero = Site::Splat(0);
    auto sum = zero;
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto picked = tap.LoadCells(offsets) == Site::SplatInt(tap.cell);
      sum = sum + Site::Select(picked, tap.Load(dy, 0), zero);
    });
    site.Store(dx, sum);
  }
};

template <class T>
struct MaxPoolAllTiesGrad {
  using Value = T;
  static constexpr Direction kDirection = Direction::kBackward;
  const T* dy;
  const T* x;
  const T* y;
  T* dx;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(dy, Use::kTapped);
    visit(y, Use::kTapped);
    visit(x, Use::kRead);
    visit(dx, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    const auto zero = Site::Splat(0);
    const auto value = site.Load(x);
    auto sum = zero;
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      const auto is_maximum = (value == tap.Load(y, 0)) | (value != value);
      sum = sum + Site::Select(is_maximum, tap.Load(dy, 0), zero);
    });
    site.Store(dx, sum);
  }
};

template <class T>
struct AvgPool {
  using Value = T;
  static constexpr Direction kDirection = Direction::kForward;
  const T* x;
  T* y;
  bool count_padding;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(x, Use::kTapped);
    visit(y, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    Sum<typename Site::Real, Site::kLongReach> sum(Site::Splat(0));
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA { sum.Add(tap.Load(x, 0)); });
    site.Store(y, sum.Total() / Site::Splat(site.Divisor(count_padding)));
  }
};

template <class T>
struct AvgPoolGrad {
  using Value = T;
  static constexpr Direction kDirection = Direction::kBackward;
  const T* dy;
  T* dx;
  bool count_padding;

  template <class F>
  void ForEachTensor(F&& visit) {
    visit(dy, Use::kTapped);
    visit(dx, Use::kWritten);
  }

  template <class Site>
  TFOPS_KERNEL_CODE void operator()(const Site& site) const {
    auto sum = Site::Splat(0);
    site.ForEachTap([&](const auto& tap) TFOPS_LAMBDA {
      sum = sum + tap.Load(dy, 0) * Site::Splat(tap.InverseDivisor(count_padding));
    });
    site.Store(dx, sum);
  }
};

}  // namespace tfops
