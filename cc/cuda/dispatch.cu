#include "cuda/dispatch.h"

#include <string>

#include "common/window_dispatch.h"
#include "cuda/launch.cuh"

namespace tfops::cuda {
namespace {

constexpr int kArchitectures[] = {__CUDA_ARCH_LIST__};  // As 900 for sm_90.

std::string FindProblem() {
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    return "the kernels were built with CUDA " + std::to_string(CUDART_VERSION / 1000) +
           ", which cannot start here (" + cudaGetErrorString(error) + ")";
  }
  // Reading attributes creates no context, so it takes no memory from TensorFlow.
  for (int device = 0; device < devices; ++device) {
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    bool served = false;
    for (int built : kArchitectures) {
      served |= built <= major * 100 + minor * 10 && built / 100 == major;
    }
    // The newest architecture also comes as PTX, which the driver compiles for later GPUs.
    if (!served && kArchitectures[std::size(kArchitectures) - 1] > major * 100) {
      return "the kernels were built for architectures " + std::string(tfops_cuda_architectures()) +
             ", but a GPU here needs " + std::to_string(major * 10 + minor);
    }
  }
  return "";
}

}  // namespace

int64_t ScratchBytes(const Plan& plan) {
  if (SpecOf(plan.kind).family == Family::kUnpool) return UnpoolScratchBytes(plan);
  const bool one_pass =
      CoversLrnAcrossChannels(plan) || CoversLrnWithinChannel(plan) || CoversStochasticWalk(plan);
  return one_pass ? 0 : TwoPassScratchBytes(plan);
}

void Run(const Plan& plan, const Buffers& buffers, void* stream) {
  const Call call{plan, buffers, static_cast<cudaStream_t>(stream)};
  const Family family = SpecOf(plan.kind).family;
  if (family == Family::kPad) return ZeroPad(call);
  if (family == Family::kUnpool) return Unpool(call);
  if (plan.kind == OpKind::kPoolIndices) return PoolIndices(call);
  if (CoversLrnAcrossChannels(plan)) return LrnAcrossChannels(call);
  if (CoversLrnWithinChannel(plan)) return LrnWithinChannel(call);
  for (auto special : {TryTiledPool, TryWalkedPoolGrad, TryTiledPoolGrad, TryTiledStochasticPool,
                       TryGlobalStochasticPool, TryLongPool, TryGlobalPoolGrad}) {
    if (special(call)) return;
  }
  CoversStochasticWalk(plan) ? StochasticWalk(call) : Windowed(call);
}

}  // namespace tfops::cuda

const char* tfops_cuda_architectures() {
  static const std::string names = [] {
    std::string joined;
    for (int built : tfops::cuda::kArchitectures) {
      joined += (joined.empty() ? "" : ",") + std::to_string(built / 10);
    }
    return joined;
  }();
  return names.c_str();
}

const char* tfops_cuda_problem() {
  static const std::string problem = tfops::cuda::FindProblem();
  return problem.c_str();
}
