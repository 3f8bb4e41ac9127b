// What stands for the CUDA runtime in a build without it.
#include "core/devices.h"

void tfops::cuda::OnDevice(int, const std::function<void()>& launch) { launch(); }

const char* tfops_cuda_architectures() { return ""; }
int tfops_cuda_can_start() { return 0; }
const char* tfops_cuda_problem() { return "the kernels were built without CUDA"; }
