// Fixed rearrangements of the lanes of two vectors.
#pragma once

#include <utility>

#include "core/macros.h"

namespace tfops::cpu::TFOPS_ISA {

// Lane i of the result is lane Source::Of(i, lanes) of `a` followed by `b`.
template <class Source, class V, std::size_t... kLane>
TFOPS_INLINE V Shuffle(V a, V b, std::index_sequence<kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Source::Of(kLane, sizeof...(kLane))...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Source::Of(kLane, sizeof...(kLane))...});
#endif
}

template <int kHalf>
struct Zipped {
  static constexpr int Of(int lane, int n) { return kHalf * n / 2 + lane / 2 + lane % 2 * n; }
};
template <int kFirst>
struct From {
  static constexpr int Of(int lane, int /*n*/) { return kFirst + lane; }
};
struct Even {
  static constexpr int Of(int lane, int /*n*/) { return 2 * lane; }
};
struct FirstThirds {
  static constexpr int Of(int lane, int n) { return 3 * lane % (2 * n); }
};
struct LastThirds {
  static constexpr int Of(int lane, int n) { return 3 * lane < 2 * n ? lane : 3 * lane - n; }
};

template <class Source, class V>
TFOPS_INLINE V Shuffle(V a, V b) {
  return Shuffle<Source>(a, b, std::make_index_sequence<sizeof a / sizeof a[0]>{});
}

// Alternates the lanes of the low or the high halves of two vectors.
template <int kHalf, class V>
TFOPS_INLINE V Zip(V a, V b) {
  return Shuffle<Zipped<kHalf>>(a, b);
}

}  // namespace tfops::cpu::TFOPS_ISA
