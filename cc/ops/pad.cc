#include "ops/pad.h"

#include <algorithm>

#include "window/image_op.h"

namespace tfops {
namespace {

// In the order of PadPlan::Mode.
constexpr const char* kModes[] = {"constant", "reflect", "symmetric", "replicate", "circular"};

PadPlan::Mode ModeOf(const Attributes& pad) {
  const auto is_it = [&](const char* mode) { return !pad.Has("mode") || pad.Is("mode", mode); };
  return static_cast<PadPlan::Mode>(std::find_if(std::begin(kModes), std::end(kModes), is_it) -
                                    kModes);
}

void CheckPaddings(const Attributes& pad) {
  const std::vector<int64_t>& paddings = pad.Ints("paddings");
  Require(paddings.size() == 2 || paddings.size() == 4 || paddings.size() == 6,
          "`paddings` must hold two values for each of 1 to 3 axes. Received: paddings=",
          Listed{paddings, false});
  CheckRange(pad, "paddings", pad.Has("mode") ? -kMaxWindowArgument : 0);
}

void CheckBorders(PadPlan::Mode mode, int64_t size, int64_t before, int64_t after) {
  const int64_t kept = size + Min<int64_t>(before, 0) + Min<int64_t>(after, 0);
  Require(kept >= 0, "`paddings` must not cut off more cells than an axis has");
  const int64_t border = Max(before, after);
  if (mode == PadPlan::kConstant || border <= 0) return;
  const int64_t most =
      mode == PadPlan::kReplicate && kept > 0 ? border : kept - (mode == PadPlan::kReflect);
  Require(border <= most, "With mode='", kModes[mode], "', `paddings` must be at most ",
          Max<int64_t>(most, 0), " on an axis of ", kept, " cells");
}

ImageRule::Ranks RanksOf(const Attributes& pad) {
  const int64_t rank = pad.Ints("paddings").size() / 2 + 2;
  return {rank, rank};
}

void Relate(const Attributes& pad, int axis, int64_t& image, int64_t& result) {
  const int64_t before = pad.Ints("paddings")[2 * axis], after = pad.Ints("paddings")[2 * axis + 1];
  if (image == kUnknown) {
    if (result == kUnknown) return;
    Require(result >= before + after, "`dy` must be at least as large as its paddings");
    image = result - before - after;
  }
  CheckBorders(ModeOf(pad), image, before, after);
  result = image + before + after;
}

Geometry GeometryOf(const Attributes& pad, const Shape& image, const Shape& result) {
  const std::vector<int64_t>& paddings = pad.Ints("paddings");
  return SpatialGeometry(pad, image, result, [&](int axis, int64_t input, int64_t output) {
    return Axis{input, output, 1, 1, paddings[2 * axis], paddings[2 * axis + 1]};
  });
}

ImageRule PaddingRule(bool any_border) {
  using Kind = AttributeDef::Kind;
  ImageRule rule{{{"paddings", Kind::kInts}}, CheckPaddings, RanksOf, Relate, GeometryOf};
  if (any_border) {
    rule.attributes.push_back(
        {"mode", Kind::kChoice, kModes[0], {std::begin(kModes), std::end(kModes)}});
    rule.attributes.push_back({"value", Kind::kReal, "0.0"});
  }
  return rule;
}

OpDef ZeroPadOp(const char* name, PadPlan::Kind kind, ImageTensor input, ImageTensor output) {
  OpDef op = ImageOp<PadPlan>(name, kind, PaddingRule(false), {input}, {output});
  op.borders = [sign = kind == PadPlan::kPad ? 1 : -1](const Attributes& pad) {
    const std::vector<int64_t>& paddings = pad.Ints("paddings");
    std::vector<std::pair<int64_t, int64_t>> borders(paddings.size() / 2 + 2);
    for (size_t i = 0; i < paddings.size(); i += 2) {
      borders[i / 2 + 1 + IsChannelsFirst(pad)] = {sign * paddings[i], sign * paddings[i + 1]};
    }
    return borders;
  };
  return op;
}

[[maybe_unused]] const bool kRegistered = RegisterOps({
    ZeroPadOp("TfopsZeroPad", PadPlan::kPad, kX, kY),
    ZeroPadOp("TfopsZeroPadGrad", PadPlan::kCrop, kDy, kDx),
    ImageOp<PadPlan>("TfopsPad", PadPlan::kPad, PaddingRule(true), {kX}, {kY}),
    ImageOp<PadPlan>("TfopsPadGrad", PadPlan::kCrop, PaddingRule(true), {kDy}, {kDx}),
});

}  // namespace

PadPlan::PadPlan(Kind kind, const Attributes& pad)
    : kind(kind), mode(ModeOf(pad)), value(pad.Has("value") ? pad.Real("value") : 0) {}

bool PadPlan::CutsNothing(const PadPlan& plan) {
  return std::all_of(std::begin(plan.geometry.axes), std::end(plan.geometry.axes),
                     [](const Axis& axis) { return axis.before >= 0 && axis.after >= 0; });
}

}  // namespace tfops
