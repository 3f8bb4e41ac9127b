// Padding's CUDA kernels, in order.
#include "ops/pad.h"

namespace tfops::cuda {

extern const Kernel<PadPlan> kPadShift, kPadBorders, kPadGeneral;

[[maybe_unused]] static const bool kListed =
    RegisterKernels("cuda", {kPadShift, kPadBorders, kPadGeneral});

}  // namespace tfops::cuda
