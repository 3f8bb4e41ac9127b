// Gives TensorFlow's XLA the handlers of the custom call.
#include "bindings/tensorflow/binding.h"
#include "bindings/xla_ffi/handlers.h"

// Every TensorFlow wheel exports this; tensorflow-cpu lacks XLA_FFI_GetApi.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}

namespace tfops::binding {

XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kCustomCallTarget, "Host", kHostHandler);
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kCustomCallTarget, "CUDA", kCudaHandler);

}  // namespace tfops::binding
