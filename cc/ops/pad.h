// Padding and cropping as one copy: each target position shows the source, shifted, or zero.
#pragma once

#include "window/plan.h"

namespace tfops {

struct PadPlan : WindowPlan {
  static constexpr char kFamily[] = "pad";
  enum Kind { kPad, kCrop } kind;

  PadPlan(Kind kind, const Attributes&) : kind(kind) {}
};

template <class Index>
struct ShiftedAxis {
  Index source;
  Index target;
  Index shift;  // Positive to pad, negative to crop.

  TFOPS_INLINE bool Shows(Index position) const {
    return position >= shift && position - shift < source;
  }
};

template <class Index>
struct Padding {
  ShiftedAxis<Index> depth;
  ShiftedAxis<Index> height;
  ShiftedAxis<Index> row;  // Width and the inner axis together.

  // Where the source row behind a target row starts, or -1 for a row of the border.
  TFOPS_INLINE Index SourceRowStart(Index outer, Index d, Index h) const {
    if (!depth.Shows(d) || !height.Shows(h)) return -1;
    const Index plane = outer * depth.source + (d - depth.shift);
    return (plane * height.source + (h - height.shift)) * row.source;
  }
};

// Rows are measured in units of `unit_bytes`, which must divide the inner axis's bytes.
template <class Index>
Padding<Index> PaddingOf(const PadPlan& plan, int unit_bytes) {
  const auto shifted = [&](const Axis& axis, int64_t units) {
    const auto image = static_cast<Index>(axis.input * units);
    const auto result = static_cast<Index>(axis.output * units);
    const auto before = static_cast<Index>(axis.before * units);
    return plan.kind == PadPlan::kPad ? ShiftedAxis<Index>{image, result, before}
                                      : ShiftedAxis<Index>{result, image, -before};
  };
  const Geometry& geometry = plan.geometry;
  return {shifted(geometry.axes[0], 1), shifted(geometry.axes[1], 1),
          shifted(geometry.axes[2], geometry.inner * SizeOf(plan.value_type) / unit_bytes)};
}

}  // namespace tfops
