// Padding. With zeros, it and its gradient are one copy: each target position shows the source,
// shifted, or zero. Any other border is described by a BorderedAxis.
#pragma once

#include "window/plan.h"

namespace tfops {

struct PadPlan : WindowPlan {
  static constexpr char kFamily[] = "pad";
  enum Kind { kPad, kCrop } kind;
  enum Mode { kConstant, kReflect, kSymmetric, kReplicate, kCircular } mode = kConstant;
  double value = 0;

  PadPlan(Kind kind, const Attributes& attributes);

  // For the kernels that only shift, which know no `mode` and no `value`.
  static constexpr char kZeros[] = "T data_format paddings";
  static bool CutsNothing(const PadPlan& plan);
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

// The positions of the result that show one cell of the input: its own, and runs in each border.
template <class Index>
struct Copies {
  Index own;  // -1 for a cell that is cut off.
  Index early, early_count, late, late_count;

  TFOPS_INLINE Index Count() const { return (own >= 0) + early_count + late_count; }
  // The own one comes first.
  TFOPS_INLINE Index operator[](Index i) const {
    return i == 0 ? own : i <= early_count ? early + i - 1 : late + i - 1 - early_count;
  }
};

template <class Index>
struct Span {
  Index first, count;

  TFOPS_INLINE bool Holds(Index index) const {
    using Unsigned = std::make_unsigned_t<Index>;
    return static_cast<Unsigned>(index - first) < static_cast<Unsigned>(count);
  }
};

template <class Index>
TFOPS_INLINE bool Holds(const Span<Index> (&either)[2], Index index) {
  return either[0].Holds(index) || either[1].Holds(index);
}

template <class Index>
struct BorderedAxis {
  Index input, output;
  Index cut, kept;    // The input's cells that stay are [cut, cut + kept).
  Index lead, trail;  // The borders' sizes.
  // Counted from the first kept cell, position q < 0 shows cell low + slope * q, and position
  // kept + r shows cell high + slope * r.
  Index low, high, slope;
  bool constant;          // Whether no border shows a cell.
  Span<Index> copied[2];  // The cells that each border shows.

  BorderedAxis() = default;
  TFOPS_INLINE BorderedAxis(const PadPlan& plan, int a) {
    const BasicAxis<Index> axis = AxisAs<Index>(plan.geometry.axes[a]);
    input = axis.input, output = axis.output;
    lead = Max<Index>(axis.before, 0), trail = Max<Index>(axis.after, 0);
    cut = lead - axis.before, kept = output - lead - trail;
    constant = plan.mode == PadPlan::kConstant || lead + trail == 0;
    const bool circular = plan.mode == PadPlan::kCircular;
    slope = circular ? 1 : plan.mode == PadPlan::kReplicate ? 0 : -1;
    low = circular ? kept : plan.mode == PadPlan::kSymmetric ? -1 : 0;
    high = circular ? 0 : plan.mode == PadPlan::kReflect ? kept - 2 : kept - 1;
    const auto shown = [&](Index start, Index size) -> Span<Index> {
      if (constant || size == 0) return {0, 0};
      return {Min(CellAt(start), CellAt(start + size - 1)), slope == 0 ? 1 : size};
    };
    copied[0] = shown(0, lead), copied[1] = shown(lead + kept, trail);
  }

  // -1 for the constant.
  TFOPS_INLINE Index CellAt(Index position) const {
    const Index q = position - lead;
    if (q >= 0 && q < kept) return cut + q;
    return constant ? -1 : cut + (q < 0 ? low + slope * q : high + slope * (q - kept));
  }

  // -1 for a cell that is cut off.
  TFOPS_INLINE Index OwnPosition(Index cell) const {
    return Span<Index>{cut, kept}.Holds(cell) ? lead + cell - cut : -1;
  }

  TFOPS_INLINE Copies<Index> CopiesOf(Index cell) const {
    const Index q = cell - cut;
    if (q < 0 || q >= kept) return {-1, 0, 0, 0, 0};
    if (constant) return {lead + q, 0, 0, 0, 0};
    if (slope == 0) return {lead + q, 0, q == 0 ? lead : 0, lead + kept, q == high ? trail : 0};
    const Index early = lead + (q - low) * slope, late = (q - high) * slope;
    return {lead + q, early, early >= 0 && early < lead, lead + kept + late,
            late >= 0 && late < trail};
  }

  // The kept cells that lie further than this from both ends have only their own copy.
  TFOPS_INLINE Index Margin() const {
    const Index border = Max(lead, trail);
    return constant || border == 0 ? 0 : slope == 0 ? 1 : border + 1;
  }
};

}  // namespace tfops
