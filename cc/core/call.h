// An op on tensors of known shapes: what it gives, what it needs, and running it.
#pragma once

#include "core/op.h"

namespace tfops {

enum class Device { kCpu, kCuda };

class TFOPS_EXPORT Call {
 public:
  // `op` must outlive the call.
  static Status Make(const Op& op, const std::vector<Shape>& inputs, Call* call);

  const Shape& output(size_t index) const { return *outputs_[index]; }
  int64_t OutputBytes(size_t index) const;
  // Null if there is nothing to compute.
  const Plan* plan() const { return plan_.get(); }

  // The size of Buffers::scratch. On the CPU this also refuses results that cannot fit the memory,
  // which an overcommitting system would hand out and then kill the process for using.
  Status Scratch(Device device, int64_t* bytes) const;

  Status RunOnCpu(const Buffers& buffers, Workers& workers) const;
  // On the current device, unless given its ordinal.
  Status RunOnCuda(const Buffers& buffers, void* stream, int ordinal = -1) const;

 private:
  std::unique_ptr<Plan> PlanFor(bool aligned) const;

  const Op* op_ = nullptr;
  PartialShapes inputs_, outputs_;
  std::unique_ptr<const Plan> plan_;
};

}  // namespace tfops
