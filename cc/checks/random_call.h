// Random calls and inputs, drawn so that every specialised kernel gets its share.
#pragma once

#include <cmath>
#include <cstring>
#include <initializer_list>
#include <random>

#include "checks/call.h"

namespace tfops::checks {

class RandomCalls {
 public:
  explicit RandomCalls(std::uint64_t seed) : engine_(seed) {}

  bool OneIn(int64_t cases) { return Between(1, cases) == 1; }
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }

  std::unique_ptr<Case> Next() {
    // Padding and unpooling have the fewest kernels, so they get a smaller share. The multilevel
    // ops are many, with the same kernels.
    const OpDef* op;
    do {
      op = AllOps()[Between(0, AllOps().size() - 1)];
    } while ((IsOf(*op, "pad") || IsOf(*op, "unpool") || IsMultilevel(*op)) && !OneIn(3));
    std::unique_ptr<Case> drawn;
    while (!Guarded([&] { drawn = Draw(*op); }).ok()) continue;
    return drawn;
  }

  // Multiples of 1/8, whose sums are exact in any order and which often tie. Offsets are sometimes
  // wild. Indices are valid, since the devices treat the others differently.
  Bytes Input(const Case& call, size_t index, int64_t size) {
    const TensorDef& tensor = call.op.def().inputs[index];
    const std::string_view name = tensor.name;
    const DType type = call.op.TypeOf(tensor);
    const Geometry geometry = call.geometry();
    // There an infinity meets factors that are zero, or nearly so, as the rounding falls.
    const bool reduces = IsOf(call.op.def(), "stochastic") || IsOf(call.op.def(), "lp");
    const bool finite = (reduces && name == "dy") || call.op.attributes().Has("sampling_ratio");
    const int64_t rarity = finite ? 0 : Pick<int64_t>({0, 0, 0, 3, 200});
    const Shape sides = call.Sides(call.image);
    const int64_t plane = SaturatingProduct(sides);
    const auto draw = [&]() -> double {
      const bool special = rarity > 0 && OneIn(rarity);
      if (name == "draws") return Between(0, 511) / 256.0;
      if (name == "indices") return Between(0, Max<int64_t>(plane - 1, 0));
      if (name == "box_indices") return Between(0, call.image[0] - 1);
      if (name == "boxes") {
        if (OneIn(60)) return Pick<double>({-0x1p127, -0x1p20, 0x1p30, 0x1p127});
        return Between(-16, 8 * Max(sides[0], sides[1]) + 16) / 8.0;
      }
      if (name == "offsets") {
        return special ? Pick<double>({-1, 254, 1e6, 0x1p32, -0x1p62})
                       : Between(0, geometry.WindowCells() - 1);
      }
      return special ? Pick<double>({NAN, INFINITY, -INFINITY, -INFINITY}) : Between(-24, 24) / 8.0;
    };
    Bytes bytes;
    while (static_cast<int64_t>(bytes.size()) < size) Append(draw(), type, &bytes);
    return bytes;
  }

 private:
  static constexpr int64_t kMostElements = 60'000;
  static constexpr int64_t kMostReads = 1'000'000;

  static bool IsOf(const OpDef& op, std::string_view family) { return family == op.family; }
  static bool IsMultilevel(const OpDef& op) { return std::strstr(op.name, "Multilevel"); }

  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, choices.size() - 1)];
  }

  int64_t Side() {
    if (OneIn(30)) return Between(60, 700);
    return OneIn(2) ? Pick<int64_t>({2, 4, 8, 12, 16, 24, 28, 32, 40}) : Between(1, 35);
  }

  void DrawWindow(const Shape& sides, Settings& a) {
    using Pair = std::pair<int64_t, int64_t>;
    const Pair common = Pick<Pair>({{2, 2},
                                    {2, 2},
                                    {3, 2},
                                    {3, 2},
                                    {3, 2},
                                    {3, 1},
                                    {3, 1},
                                    {3, 3},
                                    {5, 3},
                                    {5, 1},
                                    {7, 1},
                                    {1, 2},
                                    {2, 1},
                                    {4, 4}});
    const int64_t style = Between(0, 9);
    const bool same = OneIn(6);
    a.SetBool("same_padding", same);
    a.SetBool("ceil_mode", OneIn(2));
    a.SetBool("count_include_pad", OneIn(2));
    Shape pool_size, strides, paddings, rates;
    const bool dilated = OneIn(4);
    a.Set("p", Pick({"2", "2", "2", "1", "3", "1.5"}));
    if (OneIn(8)) a.Set("divisor_override", Shape{Pick<int64_t>({-2, 1, 3})});
    a.offset_type = OneIn(8) ? DType::kInt64 : DType::kUInt8;
    for (int64_t side : sides) {
      const Pair window = style == 0  ? Pair{side, side}
                          : style < 4 ? Pair{Between(1, OneIn(4) ? 40 : 6), Between(1, 6)}
                                      : common;
      pool_size.push_back(window.first);
      strides.push_back(window.second);
      rates.push_back(dilated ? Between(1, 4) : 1);
      const int64_t most = (window.first - 1) * rates.back();
      const int64_t usual = same || style == 0 || OneIn(2) ? 0 : most / 2;
      const bool odd = !same && OneIn(4);
      for (int end = 0; end < 2; ++end) {
        paddings.push_back(odd ? Between(0, most) : usual);
      }
    }
    a.Set("pool_size", pool_size), a.Set("strides", strides), a.Set("paddings", paddings);
    if (dilated) a.Set("dilation_rate", rates);
  }

  // Returns the result's sides.
  Shape DrawResize(const Shape& sides, Settings& a) {
    a.Set("interpolation", Pick({"nearest", "linear", "linear", "cubic", "lanczos3", "lanczos5"}));
    const bool torch = OneIn(2), by_factor = torch && OneIn(3);
    a.Set("convention", torch ? "torch" : "keras");
    a.SetBool("align_corners", OneIn(4)), a.SetBool("antialias", OneIn(4));
    const char* const names[kAxes] = {"scale_0", "scale_1", "scale_2"};
    Shape resized;
    for (int64_t side : sides) {
      const double factor = Pick<double>({0.3, 0.5, 1, 1.7, 2, 2, 2, 3, 4, 40});
      if (by_factor) a.Set(names[kAxes - sides.size() + resized.size()], std::to_string(factor));
      resized.push_back(by_factor || OneIn(2) ? static_cast<int64_t>(side * factor) : Side());
    }
    return resized;
  }

  // Throws for a call that is refused, or too large.
  std::unique_ptr<Case> Draw(const OpDef& op) {
    Settings a;
    a.value_type = OneIn(3) ? DType::kFloat32 : static_cast<DType>(Between(0, 3));
    a.channels_first = OneIn(2);
    const bool lrn = IsOf(op, "lrn"), within_channel = lrn && OneIn(4);
    const bool regions = IsOf(op, "region");
    Shape sides(within_channel || regions || !OneIn(4) ? 2 : Between(!lrn, 3));
    for (int64_t& side : sides) side = Side();
    Shape value_sides = sides;
    for (int64_t& side : value_sides)
      side = OneIn(6) ? Between(1, 40) : Between(1, Min<int64_t>(side + 1, 9));
    a.Set("output_size", value_sides);
    if (lrn) {
      const int64_t before = OneIn(2) ? Between(1, 2) : Between(0, OneIn(3) ? 60 : 5);
      a.Set("before", Shape{before});
      a.Set("after", Shape{OneIn(3) ? Max<int64_t>(before + Between(-1, 1), 0) : before});
      a.Set("scale", "0.2"), a.Set("k", Pick({"1", "2"}));
      a.Set("beta", Pick({"0.75", "0.75", "0.75", "0.5", "1", "0", "0.6"}));
      if (within_channel) a.Set("region", "within_channel");
    } else if (IsOf(op, "pad")) {
      Shape paddings(2 * sides.size());
      const int64_t lowest = OneIn(3) ? -3 : 0, highest = Pick<int64_t>({1, 4, 4, 20});
      for (int64_t& padding : paddings) padding = Between(lowest, highest);
      a.Set("paddings", paddings), a.Set("value", Pick({"0.0", "1.5", "-inf"}));
      a.Set("mode", Pick({"constant", "reflect", "symmetric", "replicate", "circular"}));
    } else if (regions) {
      a.Set("spatial_scale", Pick({"1", "0.5", "0.3"})), a.SetBool("aligned", OneIn(2));
      a.Set("canonical_size", Pick({"2", "5"})), a.Set("canonical_level", Shape{Between(1, 3)});
      a.Set("sampling_ratio", Shape{Pick<int64_t>({0, 0, 1, 2, 2, 5})});
    } else if (IsOf(op, "resize")) {
      value_sides = DrawResize(sides, a);
    } else {
      DrawWindow(sides, a);
    }

    const int64_t batch = OneIn(50) && !regions ? 0 : Between(1, OneIn(8) ? 40 : 3);
    const int64_t channels = OneIn(2) ? Pick<int64_t>({4, 8, 8, 16, 24, 32, 64, 96, 136})
                                      : Between(OneIn(4) ? 0 : 1, 37);
    const auto shape_of = [&](Shape shape) {
      shape.insert(a.channels_first ? shape.begin() : shape.end(), channels);
      shape.insert(shape.begin(), batch);
      return shape;
    };
    Shape values = shape_of(value_sides);
    if (regions) values[0] = Between(0, OneIn(4) ? 300 : 6);
    auto drawn = std::make_unique<Case>(op.name, a, shape_of(sides), values);
    const Geometry geometry = drawn->geometry();
    Require(
        Max(SaturatingProduct(drawn->image), SaturatingProduct(drawn->result)) <= kMostElements &&
            geometry.OutputElements() * geometry.MostTaps<Direction::kForward>() <= kMostReads,
        "Too large.");
    return drawn;
  }

  std::mt19937_64 engine_;
};

}  // namespace tfops::checks
