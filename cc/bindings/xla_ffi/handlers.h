// The one XLA custom call through which every op reaches the core. Each framework compiles this
// against its own XLA headers.
//
// The operands are the op's inputs. The results are its outputs, then its scratch bytes if it needs
// any. The string `op` names it, and `attributes` is as "T=float32;pool_size=3,3".
#pragma once

#include "xla/ffi/api/ffi.h"

#include "core/call.h"
#include "core/pieces.h"

namespace tfops::binding {

namespace ffi = xla::ffi;

inline ffi::Error ToXla(const Status& status) {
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

inline NamedTexts SplitAttributes(std::string_view text) {
  NamedTexts attributes;
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = Min(text.find(';', start), text.size());
    const std::string_view entry = text.substr(start, end - start);
    const size_t equals = Min(entry.find('='), entry.size());
    attributes.emplace_back(entry.substr(0, equals), entry.substr(Min(equals + 1, entry.size())));
  }
  return attributes;
}

// Plans the call again from its buffers, checks that they are the ones that it needs, and returns
// run(call, buffers).
template <class F>
Status WithCall(Device device, std::string_view name, std::string_view attributes,
                ffi::RemainingArgs operands, ffi::RemainingRets results, F&& run) {
  const auto mismatch = [] {
    return Status{Status::Code::kInternal, "The custom call does not match its op."};
  };
  Op op;
  if (Status status = Op::Make(name, SplitAttributes(attributes), &op); !status.ok()) return status;
  if (operands.size() != op.def().inputs.size()) return mismatch();

  Buffers buffers;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto operand = operands.get<ffi::AnyBuffer>(i);
    const size_t element = SizeOf(op.TypeOf(op.def().inputs[i]));
    if (!operand.has_value() || operand->size_bytes() != operand->element_count() * element) {
      return mismatch();
    }
    shapes.emplace_back(operand->dimensions().begin(), operand->dimensions().end());
    buffers.inputs.push_back(operand->untyped_data());
  }
  Call call;
  int64_t scratch;
  if (Status status = Call::Make(op, shapes, &call); !status.ok()) return status;
  if (Status status = call.Scratch(device, &scratch); !status.ok()) return status;

  const size_t outputs = op.def().outputs.size();
  if (results.size() < outputs + (scratch > 0)) return mismatch();
  for (size_t i = 0; i < results.size(); ++i) {
    auto result = results.get<ffi::AnyBuffer>(i);
    const int64_t bytes = result.has_value() ? (*result)->size_bytes() : -1;
    if (i < outputs ? bytes != call.OutputBytes(i) : bytes < scratch) return mismatch();
    (i < outputs ? buffers.outputs.emplace_back() : buffers.scratch) = (*result)->untyped_data();
  }
  return run(call, buffers);
}

inline ffi::Error OnHost(ffi::ThreadPool pool, std::string_view name, std::string_view attributes,
                         ffi::RemainingArgs operands, ffi::RemainingRets results) {
  PoolWorkers workers(pool, pool.num_threads());
  return ToXla(WithCall(
      Device::kCpu, name, attributes, operands, results,
      [&](const Call& call, const Buffers& buffers) { return call.RunOnCpu(buffers, workers); }));
}

inline ffi::Error OnCuda(void* stream, std::string_view name, std::string_view attributes,
                         ffi::RemainingArgs operands, ffi::RemainingRets results) {
  return ToXla(WithCall(
      Device::kCuda, name, attributes, operands, results,
      [&](const Call& call, const Buffers& buffers) { return call.RunOnCuda(buffers, stream); }));
}

template <class Context>
auto Signature() {
  return ffi::Ffi::Bind()
      .Ctx<Context>()
      .template Attr<std::string_view>("op")
      .template Attr<std::string_view>("attributes")
      .RemainingArgs()
      .RemainingRets();
}

XLA_FFI_DEFINE_HANDLER(kHostHandler, OnHost, Signature<ffi::ThreadPool>());
XLA_FFI_DEFINE_HANDLER(kCudaHandler, OnCuda, Signature<ffi::PlatformStream<void*>>());

}  // namespace tfops::binding
