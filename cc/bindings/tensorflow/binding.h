// What the parts of the binding share.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "core/call.h"

namespace tfops::binding {

namespace tf = tensorflow;

inline constexpr char kCustomCallTarget[] = "tfops";

absl::Status ToTensorFlow(const Status& status);
// The core's name for a type.
std::string NameOfType(tf::DataType type);

using KernelFactory = tf::OpKernel* (*)(tf::OpKernelConstruction*);

// Registers one kernel class for every op, on each device, if the core can serve it. Unlike
// REGISTER_XLA_OP, this also works for XLA's devices after a function has been compiled.
bool RegisterKernels(const char* cpu_device, const char* gpu_device, KernelFactory factory);

}  // namespace tfops::binding
