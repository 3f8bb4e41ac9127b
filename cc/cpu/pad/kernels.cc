// Padding's CPU kernels, in order.
#include "ops/pad.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<PadPlan> kPadShift;

[[maybe_unused]] static const bool kListed = RegisterKernels(TFOPS_ISA_NAME, {kPadShift});

}  // namespace tfops::cpu::TFOPS_ISA
