# Builds the core: the CPU and CUDA kernels, with no framework. The bindings are compiled later,
# against the framework that is installed, so their sources are installed beside the core.
cmake_minimum_required(VERSION 3.24)
project(tfops LANGUAGES CXX)

set(default_cuda $ENV{TFOPS_CUDA} AUTO)
list(GET default_cuda 0 default_cuda)
set(TFOPS_CUDA ${default_cuda} CACHE STRING "Build the CUDA kernels: AUTO (if nvcc works), ON or OFF")
option(TFOPS_WERROR "Treat warnings as errors" OFF)
option(TFOPS_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(TFOPS_BUILD_CHECKS "Build core_check and core_bench" OFF)

include(cmake/choose_cuda.cmake)
# Whoever asks for warnings as errors, or for the checks, wants to see the CUDA code fail.
if(with_cuda AND TFOPS_CUDA STREQUAL "AUTO" AND NOT TFOPS_WERROR AND NOT TFOPS_BUILD_CHECKS)
  include(cmake/attempt_cuda.cmake)
  return()
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(cc)

# The vector kernels' functions are all inlined, so GCC's notes on their calling convention are moot.
set(cxx_flags -Wall -Wextra -Wno-psabi -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC can spill to an MMX register and not clear it, which breaks the caller's long doubles.
  list(APPEND cxx_flags -mno-mmx)
endif()
if(TFOPS_WERROR)
  list(APPEND cxx_flags -Werror)
endif()
if(TFOPS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # These halve the time to compile. AddressSanitizer catches what the two dropped checks would.
  list(APPEND cxx_flags ${sanitizers} -fno-sanitize=null,object-size -Og -g1
       $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_link_options(${sanitizers})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")

# An op's files register themselves, so adding one changes nothing here.
file(GLOB shared_sources CONFIGURE_DEPENDS cc/core/*.cc cc/window/*.cc cc/ops/*.cc cc/cpu/*.cc)
file(GLOB cpu_lists CONFIGURE_DEPENDS cc/cpu/*/kernels.cc)
file(GLOB cpu_kernels CONFIGURE_DEPENDS cc/cpu/*/*.cc)
list(FILTER cpu_kernels EXCLUDE REGEX "/kernels\\.cc$")
add_library(tfops_core SHARED ${shared_sources})
# TensorFlow exports its own CUDA runtime; ours must neither use it nor be seen by it.
target_link_options(tfops_core PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)

# Each set's objects are linked after the last one's, so an inline function that they share comes
# from the plainest.
function(add_instruction_set name)
  add_library(tfops_${name} OBJECT ${cpu_kernels})
  target_compile_options(tfops_${name} PRIVATE ${ARGN})
  # The lists run on every CPU as the library loads, so they are compiled without those options.
  add_library(tfops_${name}_lists OBJECT ${cpu_lists})
  foreach(part tfops_${name}_lists tfops_${name})
    target_compile_definitions(${part} PRIVATE TFOPS_ISA=${name} TFOPS_ISA_NAME="${name}")
    target_link_libraries(tfops_core PRIVATE ${part})
  endforeach()
endfunction()
add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(tfops_core PRIVATE TFOPS_X86)
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()

include(cc/cuda/cuda.cmake)

if(TFOPS_BUILD_CHECKS)
  find_package(Threads REQUIRED)
  foreach(program check bench)
    add_executable(core_${program} cc/checks/${program}.cc cc/checks/call.cc)
    target_link_libraries(core_${program} PRIVATE tfops_core Threads::Threads)
    set_target_properties(core_${program} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
    if(TFOPS_SANITIZE)
      # That check needs the type information of the plans, which the core does not export.
      target_compile_options(core_${program} PRIVATE -fno-sanitize=vptr)
    endif()
    if(with_cuda)
      target_compile_definitions(core_${program} PRIVATE TFOPS_WITH_CUDA)
      target_link_libraries(core_${program} PRIVATE CUDA::cudart_static)
    endif()
  endforeach()
endif()

install(TARGETS tfops_core LIBRARY DESTINATION tfops/_native)
install(SCRIPT cmake/seal.cmake)
install(FILES ${CMAKE_BINARY_DIR}/cuda-note.txt DESTINATION tfops/_native)
install(DIRECTORY cc/bindings DESTINATION tfops/_native/src)
# Only the headers that the bindings read, so that a change to a kernel does not outdate them.
install(DIRECTORY cc/core DESTINATION tfops/_native/src FILES_MATCHING PATTERN *.h)
