# The routines that generated code calls (moonfuse/routines.h), as a shared library for each instruction set of this
# architecture. The names and the flags are those of compiler/backend/cpu/isa.c.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(routine_isas neon)
  set(neon_flags -march=armv8-a)
else()
  set(routine_isas avx2 avx512 avx512_bf16)
  set(avx2_flags -mavx2 -mfma -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  set(avx512_bf16_flags ${avx512_flags} -mavx512bf16)
endif()

set(headers_folder "${PROJECT_SOURCE_DIR}/runtime/include/moonfuse")
file(GLOB stamped_headers CONFIGURE_DEPENDS "${headers_folder}/*.h" "${headers_folder}/kernel/*.h"
                                            "${headers_folder}/routines/*.h")
add_custom_command(
  OUTPUT routines_stamp.c
  COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${stamped_headers}" -P "${CMAKE_CURRENT_LIST_DIR}/stamp_routines.cmake"
  DEPENDS ${stamped_headers} "${CMAKE_CURRENT_LIST_DIR}/stamp_routines.cmake"
  VERBATIM)
add_library(moonfuse_routines_stamp OBJECT routines_stamp.c)

set(routines_level -O2) # whatever the build type
if(MOONFUSE_SANITIZE) # optimising instrumented micro-kernels takes far longer than the tests run them
  set(routines_level -O0)
endif()

set(routine_libraries "")
foreach(isa IN LISTS routine_isas)
  set(library moonfuse_routines_${isa})
  add_library(${library} SHARED runtime/routines/routines.c $<TARGET_OBJECTS:moonfuse_routines_stamp>)
  target_include_directories(${library} PRIVATE runtime/include)
  target_compile_definitions(${library} PRIVATE MF_LINKS_ROUTINES)
  target_compile_options(${library} PRIVATE ${${isa}_flags} ${routines_level} -ffp-contract=off
                                            -fno-math-errno -fwrapv -fno-semantic-interposition)
  target_link_options(${library} PRIVATE LINKER:-Bsymbolic) # a process may load two of them
  target_link_libraries(${library} PRIVATE m)
  set_target_properties(${library} PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  list(APPEND routine_libraries ${library})
endforeach()
