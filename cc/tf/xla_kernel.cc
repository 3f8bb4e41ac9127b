// The kernel of every op under XLA: a custom call to the core, or for padding, plain HLO where that
// is better.
#include <optional>

#include "absl/strings/str_cat.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

#include "tf/attributes.h"
#include "tf/custom_call.h"

namespace tfops::binding {
namespace {

xla::Shape RowMajor(xla::PrimitiveType type, const Shape& shape) {
  return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, shape);
}

// A custom call takes no dynamic size, so it runs on the whole bound of the batch. Writing into a
// larger static array is what makes XLA forget the size on every device. The rows past the real
// batch are zeros, which are valid as offsets and indices too.
xla::XlaOp WithStaticBatch(xla::XlaOp operand, xla::PrimitiveType type, const Shape& shape) {
  xla::XlaBuilder* const builder = operand.builder();
  Shape larger = shape;
  ++larger[0];
  // The barriers keep the simplifier, which comes first on a GPU, from undoing these steps.
  const xla::XlaOp zeros =
      xla::OptimizationBarrier(xla::Broadcast(xla::Zero(builder, type), larger));
  // XLA cannot rewrite an update that comes straight from SetDimensionSize, as our results do.
  const xla::XlaOp update = operand * xla::OptimizationBarrier(xla::One(builder, type));
  const std::vector<xla::XlaOp> origin(shape.size(), xla::Zero(builder, xla::S32));
  const xla::XlaOp written = xla::DynamicUpdateSlice(zeros, update, origin);
  return xla::SliceInDim(xla::OptimizationBarrier(written), 0, shape[0], 1, 0);
}

class XlaKernel : public tf::XlaOpKernel {
 public:
  explicit XlaKernel(tf::OpKernelConstruction* context)
      : XlaOpKernel(context),
        op_(SpecNamed(type_string())),
        device_(context->device_type() == "XLA_GPU_JIT" ? Device::kCuda : Device::kCpu) {
    OP_REQUIRES_OK(context, ReadAttributes(op_, *context, &attributes_));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, TryCompile(context));
  }

 private:
  absl::Status TryCompile(tf::XlaOpKernelContext* context) const {
    std::vector<xla::Shape> inputs;
    std::vector<Shape> shapes;  // A size that depends on data counts as its bound.
    for (int i = 0; i < context->num_inputs(); ++i) {
      const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(i);
      TF_RETURN_IF_ERROR(shape.status());
      inputs.push_back(*shape);
      shapes.emplace_back(shape->dimensions().begin(), shape->dimensions().end());
    }
    Plan plan;
    TF_RETURN_IF_ERROR(ToTensorFlow(MakePlan(op_, attributes_, shapes, &plan)));
    if (device_ == Device::kCpu) TF_RETURN_IF_ERROR(ToTensorFlow(CheckFitsHostMemory(plan)));
    // XLA's padding fuses well on a GPU, and takes sizes that depend on data. On a CPU it is
    // slower.
    const bool plain =
        op_.family == Family::kPad && (device_ == Device::kCuda || inputs[0].is_dynamic());
    if (!plain) return EmitCustomCall(context, inputs, shapes, plan);
    EmitPad(context, static_cast<int>(shapes[0].size()));
    return absl::OkStatus();
  }

  void EmitPad(tf::XlaOpKernelContext* context, int rank) const {
    const int sign = op_.kind == OpKind::kZeroPad ? 1 : -1;
    xla::PaddingConfig config = xla::MakeNoPaddingConfig(rank);
    for (int axis = 0; axis < rank - 2; ++axis) {
      auto* const dim = config.mutable_dimensions(axis + (attributes_.channels_first ? 2 : 1));
      dim->set_edge_padding_low(sign * attributes_.paddings[2 * axis]);
      dim->set_edge_padding_high(sign * attributes_.paddings[2 * axis + 1]);
    }
    const xla::XlaOp zero = xla::Zero(context->builder(), context->input_xla_type(0));
    context->SetOutput(0, xla::Pad(context->Input(0), zero, config));
  }

  absl::Status EmitCustomCall(tf::XlaOpKernelContext* context,
                              const std::vector<xla::Shape>& inputs,
                              const std::vector<Shape>& shapes, const Plan& plan) const {
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> operand_shapes;
    std::optional<xla::XlaOp> dynamic_batch;
    for (int i = 0; i < context->num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(CheckStaticPastBatch(op_.inputs[i], inputs[i], shapes[i].size()));
      operands.push_back(context->Input(i));
      operand_shapes.push_back(RowMajor(inputs[i].element_type(), shapes[i]));
      if (!inputs[i].is_dynamic_dimension(0)) continue;
      if (op_.inputs[i].role != Role::kExtent)
        dynamic_batch = xla::GetDimensionSize(operands[i], 0);
      operands[i] = WithStaticBatch(operands[i], inputs[i].element_type(), shapes[i]);
    }

    std::vector<xla::Shape> results;
    for (int i = 0; i < context->num_outputs(); ++i) {
      results.push_back(RowMajor(context->output_xla_type(i), plan.outputs[i]));
    }
    if (const int64_t bytes = ScratchBytes(plan, device_)) {
      results.push_back(RowMajor(xla::U8, {bytes}));
    }
    // Given a tuple of one, the GPU compiler fails wherever an operand is a slice.
    const bool several = results.size() > 1;
    const xla::XlaOp call = xla::CustomCallWithLayout(
        context->builder(), kCustomCallTarget, operands,
        several ? xla::ShapeUtil::MakeTupleShape(results) : results[0], operand_shapes,
        CustomCallConfig(op_, attributes_), /*has_side_effect=*/false,
        /*output_operand_aliasing=*/{}, /*literal=*/nullptr, xla::SCHEDULE_NONE,
        xla::API_VERSION_TYPED_FFI);
    for (int i = 0; i < context->num_outputs(); ++i) {
      const xla::XlaOp output = several ? xla::GetTupleElement(call, i) : call;
      context->SetOutput(i,
                         dynamic_batch ? xla::SetDimensionSize(output, *dynamic_batch, 0) : output);
    }
    return absl::OkStatus();
  }

  absl::Status CheckStaticPastBatch(const TensorSpec& input, const xla::Shape& shape,
                                    size_t rank) const {
    for (size_t dim = 1; dim < rank; ++dim) {
      if (!shape.is_dynamic_dimension(dim)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "Under XLA, only the batch size of `", input.name,
          "` may depend on data, as it does after boolean_mask. Received: ", input.name,
          ".shape=", shape.ToString(), ". Move ", op_.name, " out of the compiled function."));
    }
    return absl::OkStatus();
  }

  const OpSpec& op_;
  const Device device_;
  Attributes attributes_;
};

[[maybe_unused]] const bool kXlaKernelsRegistered = RegisterKernels(
    "XLA_CPU_JIT", "XLA_GPU_JIT",
    [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new XlaKernel(context); });

}  // namespace
}  // namespace tfops::binding
