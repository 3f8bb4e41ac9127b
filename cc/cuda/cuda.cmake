# Adds the CUDA kernels to tfops_core, or their absence. Sets with_cuda.
set(with_cuda OFF)
if(TFOPS_CUDA STREQUAL "AUTO")
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  endif()
  # A toolkit that is too old, or that refuses the host compiler, must not fail the install.
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(nvcc ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX})
    list(GET nvcc 0 nvcc)
    file(WRITE ${CMAKE_BINARY_DIR}/probe.cu
         "#include <cuda_runtime.h>\nstatic_assert(CUDART_VERSION >= 12020, \"needs CUDA 12.2\");\n")
    execute_process(COMMAND ${nvcc} -c probe.cu WORKING_DIRECTORY ${CMAKE_BINARY_DIR}
                    RESULT_VARIABLE failed ERROR_VARIABLE reason)
    if(failed)
      message(WARNING "Building without CUDA, because ${nvcc} cannot be used:\n${reason}")
    else()
      set(with_cuda ON)
    endif()
  endif()
elseif(TFOPS_CUDA)
  set(with_cuda ON)
endif()

if(NOT with_cuda)
  target_sources(tfops_core PRIVATE cc/cuda/absent.cc)
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  if(present AND NOT failed)
    string(REPLACE "." "" CMAKE_CUDA_ARCHITECTURES "${present}")
    list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
  else()
    # Machine code for Turing to Hopper, and PTX that later GPUs compile when they first run it.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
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
