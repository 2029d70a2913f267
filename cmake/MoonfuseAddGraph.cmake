# moonfuse_add_graph(<target> GRAPH <file or shipped name> [OPTIONS <key>=<value>...] [ISA avx512|avx2|neon]
#                    [TARGET cpu|cuda] [CUDA_ARCHITECTURES <number>...])
#
# Adds a static library of a graph's programs. They are generated at build time, and again when the script, a
# module that it loads or Moonfuse changes. Whatever links it gets NAME.h and the runtime.
function(moonfuse_add_graph target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "GRAPH;ISA;TARGET" "OPTIONS;CUDA_ARCHITECTURES")
  if(NOT arg_GRAPH OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: moonfuse_add_graph(<target> GRAPH <file> [OPTIONS <key>=<value>...] [ISA <name>] "
                        "[TARGET cpu|cuda] [CUDA_ARCHITECTURES <number>...])")
  endif()
  get_filename_component(script "${arg_GRAPH}" ABSOLUTE)
  if(NOT EXISTS "${script}" AND EXISTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../graphs/${arg_GRAPH}.lua")
    set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../graphs/${arg_GRAPH}.lua")
  endif()
  list(TRANSFORM arg_OPTIONS PREPEND -D)
  list(TRANSFORM arg_ISA PREPEND --isa=)
  file(GLOB_RECURSE library "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../graphs/moonfuse/*.lua"
                            "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../runtime/include/*.cuh")

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_generated")
  set(sources "${folder}/infer.c" "${folder}/evaluate.c" "${folder}/train.c")
  set(compile_kernels "")
  if(arg_TARGET STREQUAL "cuda")
    find_program(MOONFUSE_NVCC nvcc HINTS "${CUDAToolkit_BIN_DIR}" PATHS /usr/local/cuda/bin)
    if(NOT MOONFUSE_NVCC)
      message(FATAL_ERROR "nvcc was not found: install the CUDA Toolkit, or set MOONFUSE_NVCC to its path")
    endif()
    find_program(MOONFUSE_MAKE make REQUIRED)
    list(JOIN arg_CUDA_ARCHITECTURES " " architectures)
    set(compile_kernels COMMAND "${MOONFUSE_MAKE}" -C "${folder}" --silent --always-make kernels
                        "NVCC='${MOONFUSE_NVCC}'" "CUDA_ARCHITECTURES=${architectures}")
  endif()
  list(TRANSFORM arg_TARGET PREPEND --target=)
  add_custom_command(
    OUTPUT "${folder}/scripts.d" ${sources}
    COMMAND Moonfuse::moonfuse gen "${script}" ${arg_OPTIONS} ${arg_ISA} ${arg_TARGET} --out "${folder}"
            --overwrite --depfile "${folder}/scripts.d"
    ${compile_kernels}
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/name_sources.cmake"
    DEPENDS "${script}" ${library} Moonfuse::moonfuse Moonfuse::library
    DEPFILE "${folder}/scripts.d"
    COMMENT "Generating code from ${arg_GRAPH}"
    VERBATIM)

  add_library(${target} STATIC ${sources})
  target_compile_options(${target} PRIVATE "@${folder}/compile.flags")
  target_include_directories(${target} PUBLIC "${folder}")
  target_link_libraries(${target} PUBLIC Moonfuse::runtime)
endfunction()
