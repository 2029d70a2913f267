# Stand-ins for the CUDA driver, NVRTC, cuBLAS and NCCL, which run kernels on the host. See docs/development.md.

# A library with the real one's name, in a folder that holds nothing but these.
function(add_stand_in name version)
  add_library(${name}_stand_in SHARED ${ARGN})
  set_target_properties(${name}_stand_in PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY "${stand_ins_folder}"
    C_VISIBILITY_PRESET hidden)
  target_include_directories(${name}_stand_in PUBLIC .)
  target_link_options(${name}_stand_in PRIVATE -Wl,--exclude-libs,ALL)
  add_dependencies(stand_ins ${name}_stand_in)
endfunction()

add_custom_target(stand_ins)

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.c)
add_executable(emulated_gpu ${gpu_sources})
set_target_properties(emulated_gpu PROPERTIES ENABLE_EXPORTS ON) # for kernels to call
target_include_directories(emulated_gpu PRIVATE . "${PROJECT_SOURCE_DIR}/runtime/include")
target_include_directories(emulated_gpu SYSTEM PRIVATE "${MOONFUSE_OPENBLAS_INCLUDE}")
target_link_libraries(emulated_gpu PRIVATE "${MOONFUSE_OPENBLAS}" OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})
target_compile_options(emulated_gpu PRIVATE -O2 -fno-sanitize=all) # AddressSanitizer cannot follow its fibres
target_link_options(emulated_gpu PRIVATE -fno-sanitize=all)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.c)
add_stand_in(cuda 1 ${driver_sources})
target_compile_definitions(cuda_stand_in PRIVATE GPU_PROGRAM="$<TARGET_FILE:emulated_gpu>")
add_dependencies(cuda_stand_in emulated_gpu)

add_stand_in(cublas 13 cublas.c)
target_link_libraries(cublas_stand_in PRIVATE cuda_stand_in)

add_stand_in(nccl 2 nccl.c)
target_link_libraries(nccl_stand_in PRIVATE cuda_stand_in)

# NVRTC's version comes from all that shapes an image.
file(GLOB image_sources CONFIGURE_DEPENDS nvrtc/* gpu/kernel.h image.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${image_sources})
foreach(source IN LISTS image_sources)
  file(READ "${source}" text)
  string(MD5 digest "${digest}${text}")
endforeach()
string(SUBSTRING ${digest} 0 7 digest)

file(GLOB nvrtc_sources CONFIGURE_DEPENDS nvrtc/*.c)
add_stand_in(nvrtc 13 ${nvrtc_sources})
target_link_libraries(nvrtc_stand_in PRIVATE moonfuse_runtime)
target_compile_definitions(nvrtc_stand_in PRIVATE
  SOURCE_DIGEST=0x${digest} BUILTINS_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/nvrtc/builtins.cuh")

add_executable(emulated_nvcc nvcc.c)
set_target_properties(emulated_nvcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_libraries(emulated_nvcc PRIVATE moonfuse_compiler)
add_dependencies(stand_ins emulated_nvcc)
