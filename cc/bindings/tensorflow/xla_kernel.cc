// The kernel of every op under XLA: a custom call to the core, or for padding, plain HLO where that
// is better.
#include <map>

#include "absl/strings/str_cat.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

#include "bindings/tensorflow/attributes.h"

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

// The MLIR dictionary that XLA hands to bindings/xla_ffi. Checked values hold no quotes.
std::string CustomCallConfig(const Op& op) {
  std::string attributes;
  for (const Attributes::Value& value : op.attributes().values()) {
    absl::StrAppend(&attributes, value.def->name, "=", value.text, ";");
  }
  return absl::StrCat("{attributes = \"", attributes, "\", op = \"", op.def().name, "\"}");
}

class XlaKernel : public tf::XlaOpKernel {
 public:
  explicit XlaKernel(tf::OpKernelConstruction* context)
      : XlaOpKernel(context),

        device_(context->device_type() == "XLA_GPU_JIT" ? Device::kCuda : Device::kCpu) {
    OP_REQUIRES_OK(context, ReadOp(OpNamed(type_string()), *context, &op_));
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
    Call call;
    int64_t scratch;
    TF_RETURN_IF_ERROR(ToTensorFlow(Call::Make(op_, shapes, &call)));
    TF_RETURN_IF_ERROR(ToTensorFlow(call.Scratch(device_, &scratch)));
    // XLA's padding fuses well on a GPU, and takes sizes that depend on data. On a CPU it is
    // slower.
    const bool plain = op_.def().borders && (device_ == Device::kCuda || inputs[0].is_dynamic());
    if (!plain) return EmitCustomCall(context, inputs, shapes, call, scratch);
    EmitPad(context, inputs[0]);
    return absl::OkStatus();
  }

  void EmitPad(tf::XlaOpKernelContext* context, const xla::Shape& shape) const {
    xla::XlaBuilder* const builder = context->builder();
    const xla::XlaOp input = context->Input(0);
    const auto borders = op_.def().borders(op_.attributes());
    xla::PaddingConfig config;
    Shape begin, end;
    bool crops = false;
    for (const auto& [before, after] : borders) {
      auto* const dim = config.add_dimensions();
      dim->set_edge_padding_low(before);
      dim->set_edge_padding_high(after);
      end.push_back(shape.dimensions(begin.size()) + after);
      begin.push_back(-before);
      crops |= before + after < 0;
    }
    if (!crops) {
      const xla::XlaOp zero = xla::Zero(builder, shape.element_type());
      return context->SetOutput(0, xla::Pad(input, zero, config));
    }
    // On a GPU, a negative padding would forget a size that depends on data.
    xla::XlaOp cropped = xla::Slice(input, begin, end, Shape(begin.size(), 1));
    for (size_t dim = 0; dim < borders.size(); ++dim) {
      if (!shape.is_dynamic_dimension(dim)) continue;
      const auto change =
          xla::ConstantR0<int32_t>(builder, borders[dim].first + borders[dim].second);
      const xla::XlaOp size = xla::GetDimensionSize(input, dim) + change;
      cropped = xla::SetDimensionSize(cropped, xla::Max(size, xla::Zero(builder, xla::S32)), dim);
    }
    context->SetOutput(0, cropped);
  }

  absl::Status EmitCustomCall(tf::XlaOpKernelContext* context,
                              const std::vector<xla::Shape>& inputs,
                              const std::vector<Shape>& shapes, const Call& planned,
                              int64_t scratch) const {
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> operand_shapes;
    std::map<std::string, xla::XlaOp> dynamic_sizes;  // Of the leading axes, by name.
    for (int i = 0; i < context->num_inputs(); ++i) {
      const TensorDef& input = op_.def().inputs[i];
      TF_RETURN_IF_ERROR(CheckStaticPastBatch(input, inputs[i], shapes[i].size()));
      operands.push_back(context->Input(i));
      operand_shapes.push_back(RowMajor(inputs[i].element_type(), shapes[i]));
      if (shapes[i].empty() || !inputs[i].is_dynamic_dimension(0)) continue;
      if (input.leading_axis)
        dynamic_sizes[input.leading_axis] = xla::GetDimensionSize(operands[i], 0);
      operands[i] = WithStaticBatch(operands[i], inputs[i].element_type(), shapes[i]);
    }

    std::vector<xla::Shape> results;
    for (int i = 0; i < context->num_outputs(); ++i) {
      results.push_back(RowMajor(context->output_xla_type(i), planned.output(i)));
    }
    if (scratch > 0) results.push_back(RowMajor(xla::U8, {scratch}));
    // Given a tuple of one, the GPU compiler fails wherever an operand is a slice.
    const bool several = results.size() > 1;
    const xla::XlaOp call =
        xla::CustomCallWithLayout(context->builder(), kCustomCallTarget, operands,
                                  several ? xla::ShapeUtil::MakeTupleShape(results) : results[0],
                                  operand_shapes, CustomCallConfig(op_), /*has_side_effect=*/false,
                                  /*output_operand_aliasing=*/{}, /*literal=*/nullptr,
                                  xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (int i = 0; i < context->num_outputs(); ++i) {
      const xla::XlaOp output = several ? xla::GetTupleElement(call, i) : call;
      const char* const axis = op_.def().outputs[i].leading_axis;
      const auto size = dynamic_sizes.find(axis ? axis : "");
      context->SetOutput(
          i, size == dynamic_sizes.end() ? output : xla::SetDimensionSize(output, size->second, 0));
    }
    return absl::OkStatus();
  }

  absl::Status CheckStaticPastBatch(const TensorDef& input, const xla::Shape& shape,
                                    size_t rank) const {
    for (size_t dim = 1; dim < rank; ++dim) {
      if (!shape.is_dynamic_dimension(dim)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "Under XLA, only the batch size of `", input.name,
          "` may depend on data, as it does after boolean_mask. Received: ", input.name, ".shape=",
          shape.ToString(), ". Move ", op_.def().name, " out of the compiled function."));
    }
    return absl::OkStatus();
  }

  const Device device_;
  Op op_;
};

[[maybe_unused]] const bool kXlaKernelsRegistered = RegisterKernels(
    "XLA_CPU_JIT", "XLA_GPU_JIT",
    [](tf::OpKernelConstruction* context) -> tf::OpKernel* { return new XlaKernel(context); });

}  // namespace
}  // namespace tfops::binding
