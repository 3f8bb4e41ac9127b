// The kernel of every op outside XLA: it plans the call, allocates, and hands over to the core.
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"
#include "xla/stream_executor/stream.h"

#include "tf/attributes.h"
#include "tf/pool_workers.h"

namespace tfops::binding {
namespace {

class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context),
        op_(SpecNamed(type_string())),
        device_(context->device_type() == tf::DEVICE_GPU ? Device::kCuda : Device::kCpu) {
    OP_REQUIRES_OK(context, ReadAttributes(op_, *context, &attributes_));
  }

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, TryCompute(context));
  }

 private:
  absl::Status TryCompute(tf::OpKernelContext* context) const {
    Buffers buffers;
    std::vector<Shape> shapes;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const auto sizes = context->input(i).shape().dim_sizes();
      shapes.emplace_back(sizes.begin(), sizes.end());
      buffers.inputs[i] = context->input(i).data();
    }
    Plan plan;
    TF_RETURN_IF_ERROR(ToTensorFlow(MakePlan(op_, attributes_, shapes, &plan)));
    if (device_ == Device::kCpu) TF_RETURN_IF_ERROR(ToTensorFlow(CheckFitsHostMemory(plan)));

    for (int i = 0; i < context->num_outputs(); ++i) {
      tf::TensorShape shape;
      TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(plan.outputs[i], &shape));
      tf::Tensor* output;
      TF_RETURN_IF_ERROR(context->allocate_output(i, shape, &output));
      buffers.outputs[i] = output->data();
    }
    tf::Tensor scratch;
    if (const int64_t bytes = ScratchBytes(plan, device_)) {
      TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_UINT8, tf::TensorShape({bytes}), &scratch));
      buffers.scratch = scratch.data();
    }

    if (device_ == Device::kCuda) {
      void* stream = context->op_device_context()->stream()->platform_specific_handle().stream;
      return ToTensorFlow(RunOnCuda(plan, buffers, stream));
    }
    const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
    PoolWorkers workers(*pool.workers,
                        std::min(pool.num_threads, tf::GetPerThreadMaxParallelism()));
    return ToTensorFlow(RunOnCpu(plan, buffers, workers));
  }

  const OpSpec& op_;
  const Device device_;
  Attributes attributes_;
};

[[maybe_unused]] const bool kKernelsRegistered = RegisterKernels(
    "CPU", "GPU",
    [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new Kernel(context); });

}  // namespace
}  // namespace tfops::binding
