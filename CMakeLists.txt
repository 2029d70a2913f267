cmake_minimum_required(VERSION 3.21)
project(moonfuse VERSION 0.1.0 LANGUAGES C)

option(MOONFUSE_TESTS "Build the tests, if cmocka is installed" ${PROJECT_IS_TOP_LEVEL})
option(MOONFUSE_WERROR "Treat warnings as errors" OFF)
option(MOONFUSE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(MOONFUSE_FUZZ "Build tests/fuzzer with clang's libFuzzer" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions stay on
add_compile_options(-Wall -Wextra $<$<BOOL:${MOONFUSE_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
if(MOONFUSE_SANITIZE)
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_options(${sanitizer_flags} -O1)
  add_link_options(${sanitizer_flags})
endif()

if(MOONFUSE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.4)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(ICU REQUIRED IMPORTED_TARGET icu-uc icu-i18n)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
find_library(MOONFUSE_LIBCSV csv REQUIRED)

# The runtime loads OpenBLAS, and needs the OpenMP build, which each thread can tell to start no threads of its
# own. Debian keeps each build in a folder of its own.
find_library(MOONFUSE_OPENBLAS openblas PATH_SUFFIXES openblas-openmp REQUIRED)
find_path(MOONFUSE_OPENBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas-openmp REQUIRED)
get_filename_component(openblas_folder "${MOONFUSE_OPENBLAS}" DIRECTORY)
if(NOT openblas_folder MATCHES "openmp")
  message(WARNING "${MOONFUSE_OPENBLAS} may not be the OpenMP build (libopenblas-openmp-dev)")
endif()

# Under the prefix. The library, which lies in lib/, finds both from its own place.
set(program_folder lib/moonfuse)
set(data_folder share/moonfuse)

# Before 1.0, any minor release may change the library's binary interface.
set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.c runtime/core/*.c runtime/data/*.c runtime/train/*.c runtime/cpu/*.c
                                            runtime/cuda/*.c)
add_library(moonfuse_runtime STATIC ${runtime_sources})
target_include_directories(moonfuse_runtime PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>"
                                                   "$<INSTALL_INTERFACE:${data_folder}/runtime/include>")
target_link_libraries(moonfuse_runtime PUBLIC PkgConfig::JANSSON -pthread m ${CMAKE_DL_LIBS})
target_compile_definitions(moonfuse_runtime PRIVATE MF_WITH_CUDA MF_OPENBLAS="${MOONFUSE_OPENBLAS}")

# All that lies under the library's interface. The tests link it, to reach inside.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS compiler/*.c)
list(FILTER compiler_sources EXCLUDE REGEX "/compiler/(cli/(verbs/)?|model/api/)[^/]*$")
add_library(moonfuse_compiler STATIC ${compiler_sources})
target_include_directories(moonfuse_compiler PUBLIC compiler compiler/include)
target_link_libraries(moonfuse_compiler PUBLIC moonfuse_runtime PkgConfig::LUA PkgConfig::UTF8PROC PkgConfig::ICU
                                               PkgConfig::CURL PkgConfig::CRYPTO PkgConfig::ZLIB PkgConfig::XXHASH
                                               ${MOONFUSE_LIBCSV} ${CMAKE_DL_LIBS})
include(cmake/routines.cmake)
add_dependencies(moonfuse_compiler ${routine_libraries})
target_compile_definitions(moonfuse_compiler PRIVATE
  MF_VERSION="${PROJECT_VERSION}"
  MF_SONAME="libmoonfuse.so.${abi_version}"
  MF_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
  MF_BUILD_FOLDER="${PROJECT_BINARY_DIR}"
  MF_PROGRAM_FOLDER="${program_folder}"
  MF_DATA_FOLDER="${data_folder}")

file(GLOB api_sources CONFIGURE_DEPENDS compiler/model/api/*.c)
configure_file(cmake/libmoonfuse.map.in libmoonfuse.map @ONLY)
add_library(moonfuse_library SHARED ${api_sources})
target_include_directories(moonfuse_library PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/compiler/include>"
                                                   "$<INSTALL_INTERFACE:include>")
target_link_libraries(moonfuse_library PRIVATE moonfuse_compiler)
target_compile_definitions(moonfuse_library PRIVATE MF_VERSION="${PROJECT_VERSION}")
# It is never unloaded, since its idle threads and Jansson both hold on to its code.
target_link_options(moonfuse_library PRIVATE "LINKER:--version-script=${PROJECT_BINARY_DIR}/libmoonfuse.map"
                                             LINKER:-z,nodelete)
set_target_properties(moonfuse_library PROPERTIES OUTPUT_NAME moonfuse EXPORT_NAME library VERSION ${PROJECT_VERSION}
                      SOVERSION ${abi_version} LINK_DEPENDS "${PROJECT_BINARY_DIR}/libmoonfuse.map")

# Of the runtime, the command takes only its messages and the bar that shows progress.
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS compiler/cli/*.c)
add_executable(moonfuse ${command_sources})
target_include_directories(moonfuse PRIVATE compiler)
target_link_libraries(moonfuse PRIVATE moonfuse_library moonfuse_runtime)
set_target_properties(moonfuse PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/..")

# Other projects get the same names from add_subdirectory and from find_package.
add_executable(Moonfuse::moonfuse ALIAS moonfuse)
add_library(Moonfuse::library ALIAS moonfuse_library)
add_library(Moonfuse::runtime ALIAS moonfuse_runtime)
set_target_properties(moonfuse_runtime PROPERTIES EXPORT_NAME runtime)
export(TARGETS moonfuse moonfuse_library moonfuse_runtime NAMESPACE Moonfuse:: FILE MoonfuseTargets.cmake)
set(config_home "[==[${PROJECT_SOURCE_DIR}]==]")
configure_file(cmake/MoonfuseConfig.cmake.in MoonfuseConfig.cmake @ONLY)
include(cmake/MoonfuseAddGraph.cmake)
if(PROJECT_IS_TOP_LEVEL AND SKBUILD)
  include(cmake/wheel.cmake)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

# Exports compile these themselves. They are built here for the warnings and the linters.
file(GLOB export_sources CONFIGURE_DEPENDS runtime/export/*.c)
add_library(moonfuse_export OBJECT ${export_sources})
target_link_libraries(moonfuse_export PRIVATE moonfuse_library moonfuse_runtime)

if(MOONFUSE_WERROR) # likewise, since `train` compiles it
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(moonfuse_mpi OBJECT runtime/mpi/cluster.c)
  target_link_libraries(moonfuse_mpi PRIVATE moonfuse_runtime MPI::MPI_C)
endif()

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(MOONFUSE_TESTS AND CMOCKA_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
