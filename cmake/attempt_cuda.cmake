# Builds the core with CUDA, and without it if that fails at any step.
#
# CMake cannot go on after a failed step, so the project is built in a folder of its own. Including
# this file adds the one target that does that, by running this file as a script.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  get_cmake_property(names CACHE_VARIABLES)
  list(FILTER names INCLUDE REGEX
       "^CMAKE_(BUILD_TYPE|MAKE_PROGRAM|TOOLCHAIN_FILE|CXX_|CUDA_|SHARED_LINKER)|^(CUDAToolkit|TFOPS)_")
  set(settings "")
  foreach(name IN LISTS names ITEMS CMAKE_CUDA_ARCHITECTURES)
    string(APPEND settings "set(${name} [==[${${name}}]==] CACHE STRING \"\" FORCE)\n")
  endforeach()
  file(WRITE ${CMAKE_BINARY_DIR}/settings.cmake "${settings}")
  add_custom_target(attempt_cuda ALL
    ${CMAKE_COMMAND} -Dsource=${CMAKE_SOURCE_DIR} -Dgenerator=${CMAKE_GENERATOR}
                     -P ${CMAKE_CURRENT_LIST_FILE}
    USES_TERMINAL VERBATIM)
  install(SCRIPT ${CMAKE_BINARY_DIR}/attempt/cmake_install.cmake)
  return()
endif()

# Sets failed, and log.
macro(build cuda)
  set(capture RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log
              ECHO_OUTPUT_VARIABLE ECHO_ERROR_VARIABLE)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -S ${source} -B attempt -G ${generator} --log-level=WARNING
            -C settings.cmake -DTFOPS_CUDA=${cuda} "-DTFOPS_CUDA_NOTE=${note}" ${capture})
  if(NOT failed)
    execute_process(COMMAND ${CMAKE_COMMAND} --build attempt ${capture})
  endif()
endmacro()

file(READ cuda-note.txt note)
build(ON)
if(failed)
  # The first message of a compiler or linker, else of CMake.
  string(REGEX MATCH "[^\n]*(error( #[-0-9A-Z]+)?|fatal) *:[^\n]*" cause "${log}")
  if(NOT cause)
    string(REGEX MATCH "(CMake Error|FAILED:)[^\n]*\n[^\n]*" cause "${log}")
  endif()
  string(SUBSTRING "${cause}" 0 400 cause)
  set(note "the CUDA code did not build (TFOPS_CUDA=ON shows the whole error): ${cause}")
  message(WARNING "Building without CUDA, because ${note}")
  build(OFF)  # This keeps the CPU's objects.
endif()
if(failed)
  message(FATAL_ERROR "The core does not build, with or without CUDA.")
endif()
