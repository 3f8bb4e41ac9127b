#include "tf/custom_call.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "xla/ffi/api/ffi.h"

#include "common/run.h"
#include "tf/pool_workers.h"

// Every TensorFlow wheel exports this; tensorflow-cpu lacks XLA_FFI_GetApi.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}

namespace tfops::binding {
namespace {

namespace ffi = xla::ffi;

// Visits the attributes in the order in which they travel, as one array of integers.
template <class A, class Scalar, class List>
void ForEachField(A& a, Scalar&& scalar, List&& list) {
  scalar(a.value_type), scalar(a.offset_type), scalar(a.channels_first);
  list(a.pool_size), list(a.strides), list(a.paddings);
  scalar(a.same_padding), scalar(a.ceil_mode), scalar(a.count_include_pad);
  scalar(a.within_channel), scalar(a.before), scalar(a.after);
  scalar(a.scale), scalar(a.beta), scalar(a.k);
}

Attributes DecodeAttributes(ffi::Span<const int64_t> words) {
  const int64_t* next = words.begin();
  const auto take = [&] { return next < words.end() ? *next++ : 0; };
  Attributes attributes;
  ForEachField(
      attributes,
      [&](auto& field) {
        using Field = std::decay_t<decltype(field)>;
        const int64_t word = take();
        if constexpr (std::is_same_v<Field, double>) {
          std::memcpy(&field, &word, sizeof word);
        } else {
          field = static_cast<Field>(word);
        }
      },
      [&](std::vector<int64_t>& list) {
        list.resize(std::clamp<int64_t>(take(), 0, 2 * kAxes));
        std::generate(list.begin(), list.end(), take);
      });
  return attributes;
}

ffi::Error ToXla(const Status& status) {
  switch (status.code) {
    case Status::Code::kOk:
      return ffi::Error::Success();
    case Status::Code::kInvalidArgument:
      return ffi::Error::InvalidArgument(status.message);
    case Status::Code::kResourceExhausted:
      return {ffi::ErrorCode::kResourceExhausted, status.message};
    default:
      return ffi::Error::Internal(status.message);
  }
}

// Plans the call again from its buffers, and checks that they are the ones that the plan needs.
Status Prepare(std::string_view name, ffi::Span<const int64_t> words, ffi::RemainingArgs operands,
               ffi::RemainingRets results, Device device, Plan* plan, Buffers* buffers) {
  const Status mismatch{Status::Code::kInternal, "The custom call does not match its op."};
  const auto op = std::find_if(AllOps().begin(), AllOps().end(),
                               [&](const OpSpec& spec) { return name == spec.name; });
  if (op == AllOps().end() || operands.size() != op->inputs.size()) return mismatch;
  const Attributes attributes = DecodeAttributes(words);
  const auto bytes = [&](const Shape& shape, const TensorSpec& tensor) {
    size_t size = SizeOf(attributes.TypeOf(tensor.element));
    for (int64_t dim : shape) size *= dim;
    return size;
  };

  std::vector<Shape> shapes;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto operand = operands.get<ffi::AnyBuffer>(i);
    if (!operand.has_value()) return mismatch;
    shapes.emplace_back(operand->dimensions().begin(), operand->dimensions().end());
    if (operand->size_bytes() != bytes(shapes[i], op->inputs[i])) return mismatch;
    buffers->inputs[i] = operand->untyped_data();
  }
  if (Status status = MakePlan(*op, attributes, shapes, plan); !status.ok()) return status;

  const size_t outputs = op->outputs.size();
  const size_t scratch = ScratchBytes(*plan, device);
  if (results.size() != outputs + (scratch > 0)) return mismatch;
  for (size_t i = 0; i < results.size(); ++i) {
    auto result = results.get<ffi::AnyBuffer>(i);
    const size_t needed = i < outputs ? bytes(plan->outputs[i], op->outputs[i]) : scratch;
    if (!result.has_value() || (*result)->size_bytes() != needed) return mismatch;
    (i < outputs ? buffers->outputs[i] : buffers->scratch) = (*result)->untyped_data();
  }
  return {};
}

ffi::Error OnHost(ffi::ThreadPool pool, std::string_view name, ffi::Span<const int64_t> words,
                  ffi::RemainingArgs operands, ffi::RemainingRets results) {
  Plan plan;
  Buffers buffers;
  PoolWorkers workers(pool, pool.num_threads());
  const Status status = Prepare(name, words, operands, results, Device::kCpu, &plan, &buffers);
  return ToXla(status.ok() ? RunOnCpu(plan, buffers, workers) : status);
}

ffi::Error OnCuda(void* stream, std::string_view name, ffi::Span<const int64_t> words,
                  ffi::RemainingArgs operands, ffi::RemainingRets results) {
  Plan plan;
  Buffers buffers;
  const Status status = Prepare(name, words, operands, results, Device::kCuda, &plan, &buffers);
  return ToXla(status.ok() ? RunOnCuda(plan, buffers, stream) : status);
}

template <class Context>
auto Signature() {
  return ffi::Ffi::Bind()
      .Ctx<Context>()
      .template Attr<std::string_view>("op")
      .template Attr<ffi::Span<const int64_t>>("attributes")
      .RemainingArgs()
      .RemainingRets();
}

XLA_FFI_DEFINE_HANDLER(kHostHandler, OnHost, Signature<ffi::ThreadPool>());
XLA_FFI_DEFINE_HANDLER(kCudaHandler, OnCuda, Signature<ffi::PlatformStream<void*>>());
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kCustomCallTarget, "Host", kHostHandler);
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kCustomCallTarget, "CUDA", kCudaHandler);

}  // namespace

std::string CustomCallConfig(const OpSpec& op, const Attributes& attributes) {
  std::string words;
  const auto put = [&](auto field) {
    int64_t word;
    if constexpr (std::is_same_v<decltype(field), double>) {
      std::memcpy(&word, &field, sizeof word);
    } else {
      word = static_cast<int64_t>(field);
    }
    words.append(words.empty() ? "" : ", ").append(std::to_string(word));
  };
  ForEachField(attributes, put, [&](const std::vector<int64_t>& list) {
    put(list.size());
    std::for_each(list.begin(), list.end(), put);
  });
  return "{attributes = array<i64: " + words + ">, op = \"" + op.name + "\"}";
}

}  // namespace tfops::binding
