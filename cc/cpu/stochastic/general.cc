// Stochastic pooling over any window.
#include "cpu/window/general.h"

#include "ops/stochastic.h"

namespace tfops::cpu::TFOPS_ISA {

extern constexpr auto kStochasticGeneral =
    GeneralKernel<StochasticPlan>(StochasticPlan::GeneralScratch);

}  // namespace tfops::cpu::TFOPS_ISA
