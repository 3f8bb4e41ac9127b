#include "ops/lrn.h"

#include <limits>

#include "window/image_op.h"

namespace tfops {
namespace {

bool IsWithinChannel(const Attributes& lrn) { return lrn.Is("region", "within_channel"); }

void CheckLrn(const Attributes& lrn) {
  for (const char* name : {"before", "after"}) {
    Require(lrn.Int(name) >= 0, "`", name, "` must not be negative. Received: ", name, "=",
            lrn.Int(name));
  }
  for (const char* name : {"scale", "k"}) {
    Require(std::isfinite(lrn.Real(name)) && lrn.Real(name) >= 0, "`", name,
            "` must be finite and not negative. Received: ", name, "=", lrn.Real(name));
  }
  Require(std::isfinite(lrn.Real("beta")),
          "`beta` must be finite. Received: beta=", lrn.Real("beta"));
}

ImageRule::Ranks RanksOf(const Attributes& lrn) {
  if (IsWithinChannel(lrn)) return {4, 4};
  return {2, std::numeric_limits<int64_t>::max(), "rank 2 or more"};
}

// Cells past the ends never count, so clipping the window makes any length as cheap as the axis.
Axis AxisOf(const Attributes& lrn, int64_t size) {
  const int64_t before = Min(lrn.Int("before"), size - 1), after = Min(lrn.Int("after"), size - 1);
  return {size, size, before + after + 1, 1, before, after};
}

// Across channels, the window lies along the last axis of the geometry.
Geometry GeometryOf(const Attributes& lrn, const Shape& image, const Shape& result) {
  Geometry geometry;
  if (IsWithinChannel(lrn)) {
    geometry = SpatialGeometry(lrn, image, result,
                               [&](int, int64_t size, int64_t) { return AxisOf(lrn, size); });
  } else {
    const auto channels = IsChannelsFirst(lrn) ? image.begin() + 1 : image.end() - 1;
    geometry.outer = SaturatingProduct(Shape(image.begin(), channels));
    geometry.axes[kAxes - 1] = AxisOf(lrn, *channels);
    geometry.inner = SaturatingProduct(Shape(channels + 1, image.end()));
  }
  CheckWork(geometry, result);
  return geometry;
}

Exponent Classify(double beta) {
  if (beta == 0) return Exponent::kZero;
  if (beta == 0.5) return Exponent::kHalf;
  if (beta == 0.75) return Exponent::kThreeQuarters;
  return beta == 1 ? Exponent::kOne : Exponent::kGeneral;
}

// A power of two that keeps k^(-beta - 1) / boost far from overflow. It need never pass 1 / k,
// which brings that down to the factor itself.
double BoostFor(double k, double beta, bool is_double) {
  if (k == 0 || k >= 1 || beta == 0) return 1;
  const double room = is_double ? 900 : 90, bits = -std::log2(k);
  return std::exp2(std::ceil(Min(Max((beta + 1) * bits - room, 0.0), Min(bits, room))));
}

[[maybe_unused]] const bool kRegistered = [] {
  using Kind = AttributeDef::Kind;
  const ImageRule rule{
      {{"before", Kind::kInt},
       {"after", Kind::kInt},
       {"scale", Kind::kReal},
       {"beta", Kind::kReal},
       {"k", Kind::kReal},
       {"region", Kind::kChoice, "across_channels", {"across_channels", "within_channel"}}},
      CheckLrn,
      RanksOf,
      nullptr,
      GeometryOf};
  return RegisterOps({
      ImageOp<LrnPlan>("TfopsLrn", LrnPlan::kLrn, rule, {kX}, {kY}),
      ImageOp<LrnPlan>("TfopsLrnGrad", LrnPlan::kGrad, rule, {kDy, kX}, {kDx}),
  });
}();

}  // namespace

LrnPlan::LrnPlan(Kind kind, const Attributes& lrn)
    : kind(kind), within_channel(IsWithinChannel(lrn)) {
  const double scale = lrn.Real("scale"), beta = lrn.Real("beta"), k = lrn.Real("k");
  const double boost = kind == kGrad ? BoostFor(k, beta, lrn.Is("T", "float64")) : 1;
  params = {scale, beta, k, boost, boost == 1 ? Classify(beta) : Exponent::kGeneral};
}

}  // namespace tfops
