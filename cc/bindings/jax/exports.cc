// What tfops/_jax finds with ctypes: the handlers of the custom call, which it registers itself.
#include "bindings/xla_ffi/handlers.h"

namespace tfops::binding {

XLA_FFI_DEFINE_HANDLER_SYMBOL(tfops_jax_on_host, OnHost, Signature<ffi::ThreadPool>());

// XLA may record a call into a CUDA graph: a call only enqueues work on the stream that it is
// given, and which work depends on nothing but attributes, shapes and addresses.
XLA_FFI_DEFINE_HANDLER_SYMBOL(tfops_jax_on_cuda, OnCuda, Signature<ffi::PlatformStream<void*>>(),
                              {ffi::Traits::kCmdBufferCompatible});

// The attribute that holds the type of an input, or null if that type is fixed.
extern "C" const char* tfops_jax_type_attribute(const char* name, int input) {
  for (const OpDef* def : AllOps()) {
    if (std::string_view(def->name) != name || input >= static_cast<int>(def->inputs.size()))
      continue;
    for (const AttributeDef& attribute : def->attributes) {
      if (std::string_view(attribute.name) == def->inputs[input].type) return attribute.name;
    }
  }
  return nullptr;
}

// If the call only adds zeros around its input, writes how many before and after each of its
// `rank` axes, and returns 1.
extern "C" int tfops_jax_borders(const char* name, const char* attributes, int rank,
                                 int64_t* before, int64_t* after) {
  Op op;
  if (!Op::Make(name, SplitAttributes(attributes), &op).ok() || !op.def().borders) return 0;
  const auto borders = op.def().borders(op.attributes());
  if (borders.size() != static_cast<size_t>(rank)) return 0;
  for (int axis = 0; axis < rank; ++axis) {
    before[axis] = borders[axis].first;
    after[axis] = borders[axis].second;
  }
  return 1;
}

}  // namespace tfops::binding
