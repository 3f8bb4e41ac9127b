// Whether this host can run the CUDA kernels, and on which device they launch.
#include <dlfcn.h>

#include "core/devices.h"
#include "cuda/device/architectures.h"
#include "cuda/device/launch.cuh"

namespace tfops::cuda {
namespace {

std::vector<int> Built() {
  std::vector<int> built = {__CUDA_ARCH_LIST__};
  for (int& architecture : built) architecture /= 10;
  return built;
}

// 0 if there is no driver. The runtime's own call would start it, which fixes the visible devices
// and spoils a later fork.
int DriverVersion() {
  int version = 0;
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* const ask = driver ? dlsym(driver, "cuDriverGetVersion") : nullptr;
  if (ask) reinterpret_cast<int (*)(int*)>(ask)(&version);
  return version;
}

std::string FindProblem() {
  const std::string toolkit =
      std::to_string(CUDART_VERSION / 1000) + "." + std::to_string(CUDART_VERSION % 1000 / 10);
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    return "the kernels were built with CUDA " + toolkit + ", which cannot start here (" +
           cudaGetErrorString(error) + ")";
  }
  // Reading attributes creates no context, so it takes no memory from the framework.
  for (int device = 0; device < devices; ++device) {
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    const int gpu = major * 10 + minor;
    const auto serves = [&](bool jit) {
      return Serves(Built(), TFOPS_CUDA_ARCHITECTURES, gpu, jit);
    };
    if (serves(DriverVersion() >= CUDART_VERSION)) continue;
    return "the kernels were built for architectures " + std::string(tfops_cuda_architectures()) +
           ", but a GPU here needs " + std::to_string(gpu) +
           (serves(true) ? ", or a driver for CUDA " + toolkit : "");
  }
  return "";
}

}  // namespace

void OnDevice(int ordinal, const std::function<void()>& launch) {
  int previous = ordinal;
  if (ordinal >= 0) Check(cudaGetDevice(&previous));
  if (previous != ordinal) Check(cudaSetDevice(ordinal));
  const Status status = Guarded(launch);
  if (previous != ordinal) cudaSetDevice(previous);
  // CUDA's own words for a GPU that the build does not suit are obscure.
  if (!status.ok() && *tfops_cuda_problem()) {
    Fail(status.code, "No CUDA kernel can run: ", tfops_cuda_problem(), ".");
  }
  ThrowIfFailed(status);
}

}  // namespace tfops::cuda

const char* tfops_cuda_architectures() {
  static const std::string names = [] {
    std::string joined;
    for (int built : tfops::cuda::Built()) {
      joined += (joined.empty() ? "" : ",") + std::to_string(built);
    }
    return joined;
  }();
  return names.c_str();
}

int tfops_cuda_can_start() { return tfops::cuda::DriverVersion() / 1000 >= CUDART_VERSION / 1000; }

const char* tfops_cuda_problem() {
  static const std::string problem = tfops::cuda::FindProblem();
  return problem.c_str();
}
