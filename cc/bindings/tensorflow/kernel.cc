// The kernel of every op outside XLA: it plans the call, allocates, and hands over to the core.
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"
#include "xla/stream_executor/stream.h"

#include "bindings/tensorflow/attributes.h"
#include "core/pieces.h"

namespace tfops::binding {
namespace {

class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context),

        device_(context->device_type() == tf::DEVICE_GPU ? Device::kCuda : Device::kCpu) {
    OP_REQUIRES_OK(context, ReadOp(OpNamed(type_string()), *context, &op_));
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
      buffers.inputs.push_back(context->input(i).data());
    }
    Call call;
    int64_t bytes;
    TF_RETURN_IF_ERROR(ToTensorFlow(Call::Make(op_, shapes, &call)));
    TF_RETURN_IF_ERROR(ToTensorFlow(call.Scratch(device_, &bytes)));

    for (int i = 0; i < context->num_outputs(); ++i) {
      tf::TensorShape shape;
      TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(call.output(i), &shape));
      tf::Tensor* output;
      TF_RETURN_IF_ERROR(context->allocate_output(i, shape, &output));
      buffers.outputs.push_back(output->data());
    }
    tf::Tensor scratch;
    if (bytes > 0) {
      TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_UINT8, tf::TensorShape({bytes}), &scratch));
      buffers.scratch = scratch.data();
    }

    if (device_ == Device::kCuda) {
      void* stream = context->op_device_context()->stream()->platform_specific_handle().stream;
      return ToTensorFlow(call.RunOnCuda(buffers, stream));
    }
    const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
    PoolWorkers workers(*pool.workers,
                        std::min(pool.num_threads, tf::GetPerThreadMaxParallelism()));
    return ToTensorFlow(call.RunOnCpu(buffers, workers));
  }

  const Device device_;
  Op op_;
};

[[maybe_unused]] const bool kKernelsRegistered = RegisterKernels(
    "CPU", "GPU",
    [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new Kernel(context); });

}  // namespace
}  // namespace tfops::binding
