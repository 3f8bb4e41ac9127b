#include "ops/stochastic.h"

#include "window/pooling.h"

namespace tfops {
namespace {

[[maybe_unused]] const bool kRegistered = [] {
  using P = StochasticPlan;
  const ImageRule window = PoolingRule();
  const ImageTensor draws{{"draws", "float32"}, Role::kResult};
  return RegisterOps({
      ImageOp<P>("TfopsStochasticPool", P::kTraining, window, {kX, draws}, {kY, kOffsets}),
      ImageOp<P>("TfopsStochasticPoolInference", P::kInference, window, {kX}, {kY}),
      ImageOp<P>("TfopsStochasticPoolInferenceGrad", P::kInferenceGrad, window, {kDy, kX}, {kDx}),
  });
}();

}  // namespace
}  // namespace tfops
