cmake_minimum_required(VERSION 3.22)
project(indexjit VERSION 0.1.0 DESCRIPTION "A JIT compiler for array indexing" LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(INDEXJIT_PYTHON "Build the Python extension" OFF)
option(INDEXJIT_TESTS "Build the C++ tests and benchmarks" OFF)
option(INDEXJIT_WERROR "Treat warnings as errors" OFF)
option(INDEXJIT_QUICK "Build soon, for a run of the tests: unoptimised, with precompiled headers" OFF)
set(INDEXJIT_SANITIZE "" CACHE STRING "Instrument the build with Clang: address or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON)  # For __int128.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/llvm.cmake)
include(cmake/toolchain.cmake)
find_package(Threads REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h)
if(NOT SPDLOG_INCLUDE_DIR)
  message(FATAL_ERROR "indexjit needs spdlog's headers: apt-get install libspdlog-dev")
endif()

# Everything but the language bindings, as objects that each product links in whole.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS compiler/*.cpp runtime/*.cpp templates/cpu/*.cpp)
if(SKBUILD)
  list(FILTER core_sources EXCLUDE REGEX /runtime/c_api/)
endif()
add_library(indexjit_core OBJECT ${core_sources})
target_include_directories(indexjit_core PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(indexjit_core SYSTEM PRIVATE ${SPDLOG_INCLUDE_DIR} ${LLVM_INCLUDE_DIRS})
target_link_libraries(indexjit_core PUBLIC indexjit_llvm Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/system/log.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
if(LLVM_HAS_RTTI STREQUAL "NO")  # The loader derives a class from one of LLVM's.
  set_source_files_properties(compiler/llvm/loader.cpp PROPERTIES COMPILE_OPTIONS -fno-rtti
                              SKIP_PRECOMPILE_HEADERS ON)
endif()

if(NOT SKBUILD)
  find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
  if(NOT DLPACK_INCLUDE_DIR)
    message(FATAL_ERROR "indexjit's C API needs DLPack's header: apt-get install libdlpack-dev")
  endif()
  target_include_directories(indexjit_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
endif()

if(INDEXJIT_QUICK)
  # Other builds do without, since a precompiled header defeats ccache.
  target_precompile_headers(indexjit_core PRIVATE <algorithm> <chrono> <complex> <functional>
                            <memory> <mutex> <optional> <span> <string> <variant> <vector>
                            <llvm/IR/IRBuilder.h>)
endif()

include(cmake/embed.cmake)
include(cmake/cuda.cmake)
include(cmake/export.cmake)

add_subdirectory(cli)
if(INDEXJIT_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(INDEXJIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
