#include "window/pooling.h"

namespace tfops {
namespace {

constexpr int64_t kMaxWindowCells = (int64_t{1} << 31) - 1;

void CheckWindow(const Attributes& window) {
  const Listed pool_size{window.Ints("pool_size"), false}, strides{window.Ints("strides"), false},
      paddings{window.Ints("paddings"), false};
  const size_t axes = pool_size.values.size();
  Require(axes >= 1 && axes <= kAxes,
          "`pool_size` must hold 1 to 3 values. Received: pool_size=", pool_size);
  Require(strides.values.size() == axes,
          "`strides` must hold one value for each axis of pool_size=", pool_size,
          ". Received: strides=", strides);
  Require(paddings.values.size() == 2 * axes,
          "`paddings` must hold two values for each axis of pool_size=", pool_size,
          ". Received: paddings=", paddings);
  CheckRange(window, "pool_size", 1);
  CheckRange(window, "strides", 1);
  CheckRange(window, "paddings", 0);
  for (size_t i = 0; i < 2 * axes; ++i) {
    Require(paddings.values[i] < pool_size.values[i / 2],
            "`paddings` must be smaller than pool_size=", pool_size,
            ". Received: paddings=", paddings);
    Require(paddings.values[i] == 0 || !window.Bool("same_padding"),
            "`paddings` must be zero with same_padding. Received: paddings=", paddings);
  }
  const int64_t cells = SaturatingProduct(pool_size.values);
  Require(cells <= kMaxWindowCells, "`pool_size` must span at most ", kMaxWindowCells,
          " cells. Received: pool_size=", pool_size);
  Require(cells <= kMaxByteOffsetCells || !window.Has("Toffset") || window.Is("Toffset", "int64"),
          "`Toffset` must be int64 for a window of more than ", kMaxByteOffsetCells,
          " cells. Received: Toffset=uint8, pool_size=", pool_size);
}

ImageRule::Ranks RanksOf(const Attributes& window) {
  const int64_t rank = window.Ints("pool_size").size() + 2;
  return {rank, rank};
}

Axis AxisOf(const Attributes& window, int index, int64_t input) {
  Axis axis;
  axis.input = input;
  axis.length = window.Ints("pool_size")[index];
  axis.stride = window.Ints("strides")[index];
  if (window.Bool("same_padding")) {
    axis.output = CeilDiv(input, axis.stride);
    const int64_t border = Max<int64_t>((axis.output - 1) * axis.stride + axis.length - input, 0);
    axis.before = border / 2;
    axis.after = border - axis.before;
    return axis;
  }
  const std::vector<int64_t>& paddings = window.Ints("paddings");
  axis.before = paddings[2 * index];
  axis.after = paddings[2 * index + 1];
  const int64_t overhang = window.Bool("ceil_mode") ? axis.stride - 1 : 0;
  const int64_t slack = input + axis.before + axis.after - axis.length + overhang;
  axis.output = slack < 0 ? 0 : slack / axis.stride + 1;
  if ((axis.output - 1) * axis.stride >= input + axis.before) --axis.output;
  return axis;
}

void Relate(const Attributes& window, int axis, int64_t& image, int64_t& result) {
  if (image == kUnknown) return;
  Require(image > 0, "Pooling needs at least one cell along each spatial axis");
  const int64_t windows = AxisOf(window, axis, image).output;
  Require(windows > 0, "`pool_size` must fit the padded input, or the output has no cells");
  MergeSize(result, windows);
}

// A global window is one long row, which every kernel sweeps faster. Its offsets stay the same.
void FlattenGlobalWindow(Geometry& geometry) {
  for (const Axis& axis : geometry.axes) {
    if (axis.length != axis.input || axis.before > 0 || axis.after > 0) return;
  }
  const int64_t cells = geometry.InputPlane();
  geometry.axes[0] = geometry.axes[1] = Axis{};
  geometry.axes[2] = {cells, 1, cells, cells, 0, 0};
}

Geometry GeometryOf(const Attributes& window, const Shape& image, const Shape& result) {
  Geometry geometry = SpatialGeometry(window, image, result, [&](int axis, int64_t input, int64_t) {
    return AxisOf(window, axis, input);
  });
  FlattenGlobalWindow(geometry);
  CheckWork(geometry, result);
  return geometry;
}

}  // namespace

ImageRule PoolingRule(const std::vector<AttributeDef>& own) {
  using Kind = AttributeDef::Kind;
  std::vector<AttributeDef> attributes = {{"pool_size", Kind::kInts},
                                          {"strides", Kind::kInts},
                                          {"paddings", Kind::kInts},
                                          {"same_padding", Kind::kBool, "false"},
                                          {"ceil_mode", Kind::kBool, "false"}};
  attributes.insert(attributes.end(), own.begin(), own.end());
  return {attributes, CheckWindow, RanksOf, Relate, GeometryOf};
}

}  // namespace tfops
