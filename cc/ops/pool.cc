#include "ops/pool.h"

#include "window/pooling.h"

namespace tfops {

PoolPlan::PoolPlan(Kind kind, const Attributes& attributes)
    : kind(kind),
      count_include_pad(attributes.Has("count_include_pad") &&
                        attributes.Bool("count_include_pad")),
      divisor_override(attributes.Has("divisor_override") ? attributes.Int("divisor_override")
                                                          : 0) {
  // Without a `Toffset`, these are an adaptive pooling's indices.
  if (kind == kMaxWithOffsets || kind == kGradFromOffsets) offset_type = DType::kInt64;
}

namespace {

[[maybe_unused]] const bool kRegistered = [] {
  using P = PoolPlan;
  using Kind = AttributeDef::Kind;
  const ImageRule window = PoolingRule({DilationRate()});
  // The kernels ignore `ties`; the registered gradient reads it.
  const ImageRule tied =
      PoolingRule({{"ties", Kind::kChoice, "first", {"first", "all"}}, DilationRate()});
  const ImageRule average = PoolingRule({{"count_include_pad", Kind::kBool, "false"},
                                         DilationRate(),
                                         {"divisor_override", Kind::kInt, "0"}});
  return RegisterOps({
      ImageOp<P>("TfopsMaxPool", P::kMax, tied, {kX}, {kY}),
      ImageOp<P>("TfopsMaxPoolWithOffsets", P::kMaxWithOffsets, window, {kX}, {kY, kOffsets}),
      ImageOp<P>("TfopsPoolGradFromOffsets", P::kGradFromOffsets, window, {kDy, kOffsets, kExtent},
                 {kDx}),
      ImageOp<P>("TfopsMaxPoolAllTiesGrad", P::kAllTiesGrad, window, {kDy, kX, kY}, {kDx}),
      ImageOp<P>("TfopsAvgPool", P::kAverage, average, {kX}, {kY}),
      ImageOp<P>("TfopsAvgPoolGrad", P::kAverageGrad, average, {kDy, kExtent}, {kDx}),
  });
}();

}  // namespace
}  // namespace tfops
