# Adds the CUDA kernels to tfops_core, or their absence.
if(NOT with_cuda)
  target_sources(tfops_core PRIVATE cc/cuda/absent.cc)
  return()
endif()

enable_language(CUDA)
find_package(CUDAToolkit 12.2 REQUIRED)

target_sources(tfops_core PRIVATE
  cc/cuda/dispatch.cu cc/cuda/lrn.cu cc/cuda/lrn_within.cu cc/cuda/pad.cu cc/cuda/pool.cu
  cc/cuda/pool_global_grad.cu cc/cuda/pool_long.cu cc/cuda/pool_tiled.cu cc/cuda/pool_tiled_grad.cu
  cc/cuda/pool_walk_grad.cu cc/cuda/stochastic_global.cu cc/cuda/stochastic_tiled.cu
  cc/cuda/stochastic_walk.cu cc/cuda/unpool.cu)
set_target_properties(tfops_core PROPERTIES
  CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
set(cuda_flags -Xcompiler=-Wall,-Wextra -Xfatbin=-compress-all)
if(TFOPS_WERROR)
  list(APPEND cuda_flags -Werror=all-warnings -Xcompiler=-Werror)
endif()
target_compile_options(tfops_core PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
