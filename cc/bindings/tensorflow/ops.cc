// Defines the ops that the core describes in TensorFlow, with their attributes and shape functions.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

#include "bindings/tensorflow/attributes.h"
#include "core/c_interface.h"

namespace tfops::binding {
namespace {

using tf::shape_inference::InferenceContext;

// The core has NumPy's names for types. These are the ones that TensorFlow spells otherwise.
constexpr std::pair<const char*, const char*> kRenamedTypes[] = {
    {"float16", "half"}, {"float32", "float"}, {"float64", "double"}};

std::string SpellType(const std::string& name) {
  for (const auto& [ours, theirs] : kRenamedTypes) {
    if (name == ours) return theirs;
  }
  return name;
}

std::string AttributeDefinition(const AttributeDef& def) {
  using Kind = AttributeDef::Kind;
  const auto spell = [&](const std::string& value) {
    if (def.kind == Kind::kType) return SpellType(value);
    if (def.kind == Kind::kInts) return "[" + value + "]";
    return def.kind == Kind::kChoice || def.kind == Kind::kReal ? "'" + value + "'" : value;
  };
  std::vector<std::string> choices;
  for (const std::string& choice : def.choices) choices.push_back(spell(choice));
  // A `float` attribute has only 32 bits, so real numbers are text.
  const std::string type = def.kind == Kind::kBool   ? "bool"
                           : def.kind == Kind::kInt  ? "int"
                           : def.kind == Kind::kInts ? "list(int)"
                           : def.kind == Kind::kReal ? "string"
                                                     : "{" + absl::StrJoin(choices, ", ") + "}";
  if (!def.preset) return absl::StrCat(def.name, ": ", type);
  const std::string preset = spell(def.preset);
  return absl::StrCat(def.name, ": ", type, " = ",
                      def.kind == Kind::kType ? "DT_" + absl::AsciiStrToUpper(preset) : preset);
}

std::string TensorDefinition(const TensorDef& tensor) {
  return absl::StrCat(tensor.name, ": ", SpellType(tensor.type));
}

absl::Status InferOutputs(const OpDef& def, InferenceContext* context) {
  Op op;
  TF_RETURN_IF_ERROR(ReadOp(def, *context, &op));
  std::vector<PartialShape> inputs(context->num_inputs());
  for (int i = 0; i < context->num_inputs(); ++i) {
    const auto shape = context->input(i);
    if (!context->RankKnown(shape)) continue;
    inputs[i].emplace();
    for (int dim = 0; dim < context->Rank(shape); ++dim) {
      inputs[i]->push_back(std::max(context->Value(context->Dim(shape, dim)), kUnknown));
    }
  }
  PartialShapes outputs;
  TF_RETURN_IF_ERROR(ToTensorFlow(op.Infer(inputs, &outputs)));
  for (int i = 0; i < context->num_outputs(); ++i) {
    const PartialShape& shape = outputs[i];
    std::vector<tf::shape_inference::DimensionHandle> dims;
    for (int64_t size : shape.value_or(Shape{})) dims.push_back(context->MakeDim(size));
    context->set_output(i, shape ? context->MakeShape(dims) : context->UnknownShape());
  }
  return absl::OkStatus();
}

[[maybe_unused]] const bool kOpsDefined = [] {
  for (const OpDef* op : AllOps()) {
    tf::OpRegistry::Global()->Register([op](tf::OpRegistrationData* registration) {
      tf::OpDefBuilder builder(op->name);
      for (const TensorDef& input : op->inputs) builder.Input(TensorDefinition(input));
      for (const TensorDef& output : op->outputs) builder.Output(TensorDefinition(output));
      for (const AttributeDef& def : op->attributes) builder.Attr(AttributeDefinition(def));
      builder.SetShapeFn([op](InferenceContext* context) { return InferOutputs(*op, context); });
      return builder.Finalize(registration);
    });
  }
  return true;
}();

}  // namespace

absl::Status ToTensorFlow(const Status& status) {
  switch (status.code) {
    case Status::Code::kOk:
      return absl::OkStatus();
    case Status::Code::kInvalidArgument:
      return absl::InvalidArgumentError(status.message);
    case Status::Code::kResourceExhausted:
      return absl::ResourceExhaustedError(status.message);
    default:
      return absl::InternalError(status.message);
  }
}

std::string NameOfType(tf::DataType type) {
  const std::string name = tf::DataTypeString(type);
  for (const auto& [ours, theirs] : kRenamedTypes) {
    if (name == theirs) return ours;
  }
  return name;
}

bool RegisterKernels(const char* cpu_device, const char* gpu_device, KernelFactory factory) {
  std::vector<const char*> devices = {cpu_device};
  // Without a GPU kernel, a SavedModel's op is placed on the CPU instead of failing.
  if (tfops_cuda_can_start()) devices.push_back(gpu_device);
  for (const OpDef* op : AllOps()) {
    for (const char* device : devices) {
      tf::kernel_factory::OpKernelRegistrar(tf::KernelDefBuilder(op->name).Device(device).Build(),
                                            op->name, factory);
    }
  }
  return true;
}

}  // namespace tfops::binding
