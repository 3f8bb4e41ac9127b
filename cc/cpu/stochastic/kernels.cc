// Stochastic pooling's CPU kernels, in order.
#include "ops/stochastic.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<StochasticPlan> kStochasticGeneral;

[[maybe_unused]] static const bool kListed = RegisterKernels(TFOPS_ISA_NAME, {kStochasticGeneral});

}  // namespace tfops::cpu::TFOPS_ISA
