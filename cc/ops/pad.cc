#include "ops/pad.h"

#include "window/image_op.h"

namespace tfops {
namespace {

void CheckPaddings(const Attributes& pad) {
  const std::vector<int64_t>& paddings = pad.Ints("paddings");
  Require(paddings.size() == 2 || paddings.size() == 4 || paddings.size() == 6,
          "`paddings` must hold two values for each of 1 to 3 axes. Received: paddings=",
          Listed{paddings, false});
  CheckRange(pad, "paddings", 0);
}

ImageRule::Ranks RanksOf(const Attributes& pad) {
  const int64_t rank = pad.Ints("paddings").size() / 2 + 2;
  return {rank, rank};
}

void Relate(const Attributes& pad, int axis, int64_t& image, int64_t& result) {
  const int64_t border = pad.Ints("paddings")[2 * axis] + pad.Ints("paddings")[2 * axis + 1];
  if (image != kUnknown) {
    result = image + border;
  } else if (result != kUnknown) {
    Require(result >= border, "`dy` must be at least as large as its paddings");
    image = result - border;
  }
}

Geometry GeometryOf(const Attributes& pad, const Shape& image, const Shape& result) {
  const std::vector<int64_t>& paddings = pad.Ints("paddings");
  return SpatialGeometry(pad, image, result, [&](int axis, int64_t input, int64_t output) {
    return Axis{input, output, 1, 1, paddings[2 * axis], paddings[2 * axis + 1]};
  });
}

OpDef PadOp(const char* name, PadPlan::Kind kind, ImageTensor input, ImageTensor output) {
  const ImageRule rule{
      {{"paddings", AttributeDef::Kind::kInts}}, CheckPaddings, RanksOf, Relate, GeometryOf};
  OpDef op = ImageOp<PadPlan>(name, kind, rule, {input}, {output});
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
    PadOp("TfopsZeroPad", PadPlan::kPad, kX, kY),
    PadOp("TfopsZeroPadGrad", PadPlan::kCrop, kDy, kDx),
});

}  // namespace
}  // namespace tfops
