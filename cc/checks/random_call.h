// Random calls and inputs, drawn so that every specialised kernel gets its share.
#pragma once

#include <cmath>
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

  Call Next() {
    // The common poolings and LRN have the most kernels.
    using K = OpKind;
    const OpKind kind =
        OneIn(2) ? AllOps()[Between(0, AllOps().size() - 1)].kind
                 : Pick({K::kLrn, K::kLrnGrad, K::kMaxPool, K::kMaxPoolWithOffsets,
                         K::kPoolGradFromOffsets, K::kAvgPool, K::kAvgPoolGrad, K::kStochasticPool,
                         K::kStochasticPoolInference, K::kStochasticPoolInferenceGrad});
    for (Call call;;) {
      if (Draw(kind, &call)) return call;
    }
  }

  // Multiples of 1/8, whose sums are exact in any order and which often tie. Offsets are sometimes
  // wild. Indices are valid, since the devices treat the others differently.
  Bytes Input(const Call& call, size_t index, int64_t size) {
    const Element element = call.op->inputs[index].element;
    const DType type = call.attributes.TypeOf(element);
    const Geometry& geometry = call.plan.geometry;
    // There an infinite `dy` meets factors that are zero, or nearly so, as the rounding falls.
    const bool finite = call.op->kind == OpKind::kStochasticPoolInferenceGrad && index == 0;
    const int64_t rarity = finite ? 0 : Pick<int64_t>({0, 0, 0, 3, 200});
    const auto draw = [&]() -> double {
      const bool special = rarity > 0 && OneIn(rarity);
      if (element == Element::kFloat32) return Between(0, 511) / 256.0;
      if (element == Element::kIndex) return Between(0, Max<int64_t>(geometry.InputPlane() - 1, 0));
      if (element == Element::kOffset) {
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

  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, choices.size() - 1)];
  }

  int64_t Side() {
    if (OneIn(30)) return Between(60, 700);
    return OneIn(2) ? Pick<int64_t>({2, 4, 8, 12, 16, 24, 28, 32, 40}) : Between(1, 35);
  }

  void DrawWindow(const Shape& sides, Attributes& a) {
    using Pair = std::pair<int64_t, int64_t>;
    const Pair common = Pick<Pair>(
        {{2, 2}, {2, 2}, {3, 2}, {3, 2}, {3, 2}, {3, 1}, {3, 1}, {3, 3}, {5, 3}, {5, 1}, {7, 1}});
    const int64_t style = Between(0, 9);
    a.same_padding = OneIn(6);
    a.ceil_mode = OneIn(2);
    a.count_include_pad = OneIn(2);
    a.offset_type = OneIn(8) ? DType::kInt64 : DType::kUInt8;
    for (int64_t side : sides) {
      const Pair window = style == 0  ? Pair{side, side}
                          : style < 4 ? Pair{Between(1, OneIn(4) ? 40 : 6), Between(1, 6)}
                                      : common;
      a.pool_size.push_back(window.first);
      a.strides.push_back(window.second);
      const int64_t usual = a.same_padding || style == 0 || OneIn(2) ? 0 : (window.first - 1) / 2;
      const bool odd = !a.same_padding && OneIn(4);
      for (int end = 0; end < 2; ++end) {
        a.paddings.push_back(odd ? Between(0, window.first - 1) : usual);
      }
    }
  }

  bool Draw(OpKind kind, Call* call) {
    const Family family = SpecOf(kind).family;
    Attributes& a = call->attributes = {};
    a.value_type = OneIn(3) ? DType::kFloat32 : static_cast<DType>(Between(0, 3));
    a.channels_first = OneIn(2);
    a.within_channel = family == Family::kLrn && OneIn(4);
    Shape sides(a.within_channel || !OneIn(4) ? 2 : Between(family != Family::kLrn, 3));
    for (int64_t& side : sides) side = Side();
    if (family == Family::kLrn) {
      a.before = OneIn(2) ? Between(1, 2) : Between(0, OneIn(3) ? 20 : 5);
      a.after = OneIn(3) ? Max<int64_t>(a.before + Between(-1, 1), 0) : a.before;
      a.scale = 0.2, a.k = Pick({1.0, 2.0}), a.beta = Pick({0.75, 0.75, 0.75, 0.5, 1.0, 0.0, 0.6});
    } else if (family == Family::kPad) {
      for (size_t i = 0; i < 2 * sides.size(); ++i) a.paddings.push_back(Between(0, 4));
    } else if (family != Family::kUnpool) {
      DrawWindow(sides, a);
    }

    const int64_t batch = OneIn(50) ? 0 : Between(1, OneIn(8) ? 40 : 3);
    const int64_t channels = OneIn(2) ? Pick<int64_t>({4, 8, 8, 16, 24, 32, 64, 96, 136})
                                      : Between(OneIn(4) ? 0 : 1, 37);
    const auto shape_of = [&](Shape shape) {
      shape.insert(a.channels_first ? shape.begin() : shape.end(), channels);
      shape.insert(shape.begin(), batch);
      return shape;
    };
    Shape value_sides = sides;
    for (int64_t& side : value_sides) side = Between(1, side + 1);
    if (!call->Prepare(kind, shape_of(sides), shape_of(value_sides)).ok()) return false;
    const Geometry& geometry = call->plan.geometry;
    return Max(geometry.InputElements(), geometry.OutputElements()) <= kMostElements &&
           geometry.OutputElements() * geometry.WindowCells() <= kMostReads;
  }

  std::mt19937_64 engine_;
};

}  // namespace tfops::checks
