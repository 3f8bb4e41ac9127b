#include "core/c_interface.h"

#include <algorithm>
#include <cstring>

#include "core/call.h"
#include "core/kernel_lists.h"
#include "core/pieces.h"

struct tfops_call {
  tfops::Op op;
  tfops::Call call;
  std::vector<tfops_tensor> outputs;
};

namespace tfops {
namespace {

thread_local std::string last_error;

tfops_code Report(Status status) {
  if (!status.ok()) last_error = std::move(status.message);
  return static_cast<tfops_code>(status.code);
}

class Team : public Workers {
 public:
  explicit Team(const tfops_threads* threads) : threads_(threads) {}

  void Run(int64_t tasks, int64_t cycles_per_task, const Range& range) override {
    Pieces pieces(tasks, cycles_per_task, threads_ && threads_->parallel ? threads_->count : 1,
                  range);
    if (pieces.UsefulThreads() <= 1) return pieces.Work();
    // The whole team, even if some find no work: OpenMP ends the threads that a smaller one omits.
    threads_->parallel([](void* shared) { static_cast<Pieces*>(shared)->Work(); }, &pieces,
                       threads_->count, 0);
  }

 private:
  const tfops_threads* const threads_;
};

void Infer(const OpDef& def, NamedTexts attributes, const std::vector<tfops_tensor>& inputs,
           tfops_call& made) {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = shapes.emplace_back(inputs[i].shape, inputs[i].shape + inputs[i].rank);
    Require(std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size >= 0; }),
            "A size must not be negative. Received: ", Listed{shape, false});
    for (const AttributeDef& attribute : def.attributes) {
      // The first of a name counts, so this yields to what the caller gave.
      if (i < def.inputs.size() && std::strcmp(attribute.name, def.inputs[i].type) == 0) {
        attributes.emplace_back(attribute.name, inputs[i].type);
      }
    }
  }
  ThrowIfFailed(Op::Make(def.name, attributes, &made.op));
  ThrowIfFailed(Call::Make(made.op, shapes, &made.call));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const char* const wanted = NameOf(made.op.TypeOf(def.inputs[i]));
    Require(std::strcmp(inputs[i].type, wanted) == 0, "`", def.inputs[i].name, "` must be ", wanted,
            ". Received: ", inputs[i].type);
  }
  for (size_t i = 0; i < def.outputs.size(); ++i) {
    const Shape& shape = made.call.output(i);
    made.outputs.push_back(
        {NameOf(made.op.TypeOf(def.outputs[i])), static_cast<int>(shape.size()), shape.data()});
  }
}

const CountedKernel* KernelAt(int index) {
  return static_cast<size_t>(index) < AllKernels().size() ? &AllKernels()[index] : nullptr;
}

}  // namespace
}  // namespace tfops

const char* tfops_error() { return tfops::last_error.c_str(); }

tfops_code tfops_infer(const char* op, const tfops_attribute* attributes, int attribute_count,
                       const tfops_tensor* inputs, int input_count, tfops_call** call) {
  *call = nullptr;
  return tfops::Report(tfops::Guarded([&] {
    tfops::NamedTexts named;
    for (int i = 0; i < attribute_count; ++i) {
      named.emplace_back(attributes[i].name, attributes[i].value);
    }
    auto made = std::make_unique<tfops_call>();
    tfops::Infer(tfops::OpNamed(op), named, {inputs, inputs + input_count}, *made);
    *call = made.release();
  }));
}

int tfops_outputs(const tfops_call* call, const tfops_tensor** outputs) {
  *outputs = call->outputs.data();
  return static_cast<int>(call->outputs.size());
}

tfops_code tfops_scratch(const tfops_call* call, int device, int64_t* bytes) {
  using tfops::Device;
  return tfops::Report(
      call->call.Scratch(device == TFOPS_CPU ? Device::kCpu : Device::kCuda, bytes));
}

tfops_code tfops_run(const tfops_call* call, int device, void* const* buffers, void* context) {
  void* const* const outputs = buffers + call->op.def().inputs.size();
  void* const* const scratch = outputs + call->outputs.size();
  tfops::Buffers all;
  all.inputs.assign(buffers, outputs);
  all.outputs.assign(outputs, scratch);
  all.scratch = *scratch;
  if (device != TFOPS_CPU) return tfops::Report(call->call.RunOnCuda(all, context, device));
  tfops::Team team(static_cast<const tfops_threads*>(context));
  return tfops::Report(call->call.RunOnCpu(all, team));
}

void tfops_release(tfops_call* call) { delete call; }

const char* tfops_kernel_name(int index) {
  const auto* const kernel = tfops::KernelAt(index);
  return kernel ? kernel->path.c_str() : nullptr;
}

int64_t tfops_kernel_launches(int index) {
  const auto* const kernel = tfops::KernelAt(index);
  return kernel ? kernel->launches.load() : 0;
}

int64_t tfops_launch_count(const char* target) {
  int64_t launches = 0;
  for (const auto& kernel : tfops::AllKernels()) {
    if (std::strcmp(kernel.target, target) == 0) launches += kernel.launches;
  }
  return launches;
}
