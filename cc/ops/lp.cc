#include "ops/lp.h"

#include "window/pooling.h"

namespace tfops {

LpPlan::LpPlan(Kind kind, const Attributes& attributes) : kind(kind), p(attributes.Real("p")) {}

namespace {

[[maybe_unused]] const bool kRegistered = [] {
  ImageRule rule = PoolingRule({DilationRate(), {"p", AttributeDef::Kind::kReal}});
  rule.check = [](const Attributes& given) {
    CheckWindow(given);
    const double p = given.Real("p");
    Require(std::isfinite(p) && p >= 1, "`p` must be finite and at least 1. Received: p=", p);
  };
  return RegisterOps({
      ImageOp<LpPlan>("TfopsLpPool", LpPlan::kNorm, rule, {kX}, {kY}),
      ImageOp<LpPlan>("TfopsLpPoolGrad", LpPlan::kGrad, rule, {kDy, kX}, {kDx}),
  });
}();

}  // namespace
}  // namespace tfops
