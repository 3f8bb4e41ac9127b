#include "cuda/pool/choice.h"

#include <cmath>

namespace tfops::cuda {
namespace {

enum Pass { kAvg = 1, kMax = 2, kAvgGrad = 4, kMaxGrad = 8 };
enum Type { k16 = 2, k32 = 4, k64 = 8, kNarrow = k16 | k32, kAnyType = kNarrow | k64 };
// By the inner axis. It is 1 with channels first.
enum Layout {
  kRuns = 1,    // 1, and the windows are one run after another
  kPlanes = 2,  // 1
  kFew = 4,     // under 16
  kOdd = 8,     // no multiple of 4
  kQuads = 16,  // a multiple of 4
  kPacks = 32,  // a multiple of 16 bytes
  kThin = kRuns | kPlanes | kFew,
  kWide = kOdd | kQuads | kPacks,
};

struct Range {
  double least = 0, most = INFINITY;

  bool Holds(double value) const { return value >= least && value <= most; }
};

struct Row {
  int passes, types, layouts;
  int least_rank;
  Range taps;     // The sources of a target.
  Range overlap;  // The windows over a cell, on average.
  Range shrink;   // The input over the output.
  Fastest kernel;
};

constexpr double kAny = INFINITY;
constexpr Fastest kLong = Fastest::kLong, kStrips = Fastest::kStrips, kGeneral = Fastest::kGeneral;

// The first row that holds decides, and the rest go to the boxes. Each comment has a call, and its
// time over the floor on an H100: with the row's kernel, and with the boxes. It has channels last
// unless it says otherwise. A tile may take that very call, and leave the row its neighbours.
// clang-format off
constexpr Row kRows[] = {
  // avg 1/2 of 120x14x14, 16 bits, channels last: 0.51 and 0.96
  {kAvg | kMax, kAnyType, kThin | kWide, 0, {1, 1}, {}, {}, kGeneral},
  // global avg of 1280x4x4, channels first: 1.00 and 1.81
  {kAvg | kMax, kAnyType, kRuns, 0, {16, kAny}, {}, {}, kLong},
  // global avg of 576x7x7, 16 bits: 1.07 and 1.34
  {kAvg, k16, kPacks, 2, {16, 256}, {1, 1}, {}, kGeneral},
  // avg 5/3 of 512x14x14, 16 bits: 1.09 and 1.29
  {kAvg, kNarrow, kPacks, 0, {4, 36}, {0, 3}, {3, kAny}, kGeneral},
  // adaptive avg of 2048x60x60 to 2x2: 1.03 and 1.45
  {kAvg, kAnyType, kPacks, 0, {16, kAny}, {0, 1.2}, {}, kLong},
  // max 11/8 of 236x11x11: 1.10 and 2.16
  {kMax, kAnyType, kPacks, 0, {64, kAny}, {0, 1.2}, {}, kLong},
  // avg 4/4 of 386x7x7x7: 0.28 and 1.24
  {kAvg | kMax, k32, kOdd, 0, {64, kAny}, {0, 1}, {}, kLong},
  // The same in 16 bits: 0.28 and 1.40
  {kAvg, k16, kOdd, 3, {9, 128}, {0, 8}, {}, kGeneral},
  // max 398/398 of 100x398: 1.31 and 4.04
  {kAvg | kMax, k16, kQuads, 0, {2, 512}, {0, 2.3}, {2, kAny}, kGeneral},
  // The same with the long kernel: 2.38
  {kMax, k16, kQuads, 0, {256, kAny}, {0, 3}, {}, kLong},
  // No box holds many such windows, and none takes float64.
  {kAvg | kMax, kNarrow, kWide, 0, {1024, kAny}, {0, 3}, {}, kLong},
  {kAvg | kMax, kNarrow, kThin, 0, {4096, kAny}, {0, 3}, {}, kLong},
  {kAvg | kMax, k64, kThin | kWide, 0, {64, kAny}, {0, 3}, {}, kLong},
  // max 2/2 of 832x4x14x14, channels first: 1.09 and 1.66
  {kMax, k32, kThin, 3, {2, 27}, {1, 4}, {3, kAny}, kGeneral},
  // The same in 16 bits: 1.40 and 1.80
  {kAvg | kMax, k16, kThin | kOdd, 3, {2, 27}, {0.8, 1.6}, {}, kGeneral},
  // max 4/4 of 128x8000, channels first: 1.04 and 1.19
  {kMax, k32, kThin, 0, {2, 9}, {0, 1}, {}, kGeneral},
  // max 2/1 of 48x113x113: 1.26 and 1.77
  {kMax, k32, kWide, 0, {2, 64}, {0, 8}, {}, kGeneral},
  // max 3/2 of 64x16x56x56: 1.86 and 2.56
  {kMax, k16, kPacks, 0, {2, 27}, {0, 4}, {1.5, kAny}, kGeneral},
  // max 2/1 of 48x113x113: 1.99 and 2.50
  {kMax, kNarrow, kPacks, 2, {2, 36}, {}, {}, kStrips},
  // avg 2/1 of 256x160x160, 16 bits: 1.35 and 1.91
  {kAvg, kNarrow, kPacks, 2, {2, 49}, {}, {}, kStrips},
  // avg 3/1 of 448x7x7, channels first: 1.51 and 1.85
  {kAvg, k16, kPlanes | kFew, 2, {2, 30}, {}, {0, 1.5}, kStrips},
  // avg 1/2 of 640x7x7, 16 bits: 1.08 and 1.56
  {kAvgGrad, kNarrow, kPacks, 0, {1, 36}, {}, {}, kStrips},
  // avg 2/2 of 256x56x56, channels first: 1.16 and 1.85
  {kAvgGrad, k16, kPlanes | kFew, 2, {1, 30}, {}, {}, kStrips},
  // avg 2/2 of 166x28x28: 1.32 and 1.81
  {kAvgGrad, k16, kOdd | kQuads, 0, {1, 9}, {1, kAny}, {0, 16}, kStrips},
  // max 3/1 of 128x1000: 1.25 and 1.33
  {kMaxGrad, k32, kPacks, 0, {2, 4}, {}, {0, 1.5}, kGeneral},
  // max 3/3 of 80x2950: 1.24 and 1.35
  {kMaxGrad, k16, kPacks, 0, {1, 1}, {}, {0, 9}, kStrips},
  // max 3/1 of 128x1000, channels first: 2.20 and 2.91
  {kMaxGrad, k16, kThin | kWide, 0, {2, 9}, {}, {0, 1.5}, kStrips},
};
// clang-format on

Layout LayoutOf(const PoolPlan& plan) {
  const int64_t inner = plan.geometry.inner;
  if (inner == 1) return IsCutIntoRuns(plan.geometry) ? kRuns : kPlanes;
  if (inner * SizeOf(plan.value_type) % 16 == 0) return kPacks;
  return inner < 16 ? kFew : inner % 4 ? kOdd : kQuads;
}

}  // namespace

Fastest FastestFor(const PoolPlan& plan) {
  const Geometry& geometry = plan.geometry;
  const Pass pass = plan.IsMax()                          ? kMax
                    : plan.kind == PoolPlan::kAverage     ? kAvg
                    : plan.kind == PoolPlan::kAverageGrad ? kAvgGrad
                                                          : kMaxGrad;
  const bool forward = pass <= kMax;
  int rank = 0;
  int64_t gathered = 0;
  double overlap = 1;
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = geometry.axes[a];
    rank += !axis.IsIdle();
    overlap *= 1.0 * Min(axis.length, axis.input) * axis.output / axis.input;
    if (!geometry.Slides(a)) gathered += geometry.LongestReach<Direction::kForward>(a);
  }
  // In a box, one thread would go through all of them.
  if (forward && gathered > kMostPlainTerms && geometry.spacing != Spacing::kDilated) {
    return Fastest::kLong;
  }
  const double taps = forward ? geometry.MostTaps<Direction::kForward>()
                              : geometry.MostTaps<Direction::kBackward>();
  const double shrink = 1.0 * geometry.InputPlane() / geometry.OutputPlane();
  const Layout layout = LayoutOf(plan);
  // The general kernel gives a window one thread, so long windows must be many to fill a GPU.
  const bool starves = forward && taps > 36 && geometry.OutputElements() < 400'000;
  for (const Row& row : kRows) {
    if (row.kernel == kGeneral && starves) continue;
    if (row.passes & pass && row.types & SizeOf(plan.value_type) && row.layouts & layout &&
        rank >= row.least_rank && row.taps.Holds(taps) && row.overlap.Holds(overlap) &&
        row.shrink.Holds(shrink)) {
      return row.kernel;
    }
  }
  return Fastest::kBoxes;
}

}  // namespace tfops::cuda
