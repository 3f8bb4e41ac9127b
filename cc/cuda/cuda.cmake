# Adds the CUDA kernels to tfops_core, or their absence.
if(NOT with_cuda)
  target_sources(tfops_core PRIVATE cc/cuda/device/absent.cc)
  return()
endif()

enable_language(CUDA)
find_package(CUDAToolkit 12.2 REQUIRED)

file(GLOB cuda_sources CONFIGURE_DEPENDS cc/cuda/*/*.cu)
target_sources(tfops_core PRIVATE ${cuda_sources})
target_link_libraries(tfops_core PRIVATE ${CMAKE_DL_LIBS})
# nvcc splits a definition at its commas.
string(REPLACE ";" " " spelt "${CMAKE_CUDA_ARCHITECTURES}")
set_source_files_properties(cc/cuda/device/runtime.cu PROPERTIES
  COMPILE_DEFINITIONS "TFOPS_CUDA_ARCHITECTURES=\"${spelt}\"")
set_target_properties(tfops_core PROPERTIES
  CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
set(cuda_flags -Xcompiler=-Wall,-Wextra -Xfatbin=-compress-all)
if(TFOPS_WERROR)
  list(APPEND cuda_flags -Werror=all-warnings -Xcompiler=-Werror)
endif()
target_compile_options(tfops_core PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
