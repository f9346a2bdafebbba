# Finds LLVM 19 to 22 and defines `indexjit_llvm`, which links its static libraries.
# Choose one with -DLLVM_CONFIG=/path/to/llvm-config.

function(indexjit_ask_llvm result program)
  execute_process(COMMAND ${program} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_QUIET)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

function(indexjit_is_usable_llvm usable program)
  indexjit_ask_llvm(version ${program} --version)
  indexjit_ask_llvm(headers ${program} --includedir)
  if(version VERSION_LESS 19 OR version VERSION_GREATER_EQUAL 23 OR NOT EXISTS ${headers}/llvm/IR/Module.h)
    set(${usable} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config)
set(llvm_usable TRUE)
indexjit_is_usable_llvm(llvm_usable ${LLVM_CONFIG})
if(NOT llvm_usable)
  unset(LLVM_CONFIG CACHE)
  message(FATAL_ERROR
    "indexjit needs the development files of LLVM 19, 20, 21 or 22. On Debian or Ubuntu:\n"
    "    apt-get install llvm-22-dev clang-22    (or llvm-19-dev clang-19)\n"
    "For one in another place, pass -DLLVM_CONFIG=/path/to/llvm-config.")
endif()

indexjit_ask_llvm(LLVM_VERSION ${LLVM_CONFIG} --version)
indexjit_ask_llvm(LLVM_INCLUDE_DIRS ${LLVM_CONFIG} --includedir)
indexjit_ask_llvm(LLVM_TOOLS_DIR ${LLVM_CONFIG} --bindir)
indexjit_ask_llvm(LLVM_HAS_RTTI ${LLVM_CONFIG} --has-rtti)
indexjit_ask_llvm(llvm_archives ${LLVM_CONFIG} --link-static --libfiles jitlink linker bitreader
                  instcombine scalaropts ipo x86codegen aarch64codegen)
if(NOT llvm_archives)
  message(FATAL_ERROR "${LLVM_CONFIG} lacks static libraries for x86 and AArch64")
endif()
message(STATUS "Using LLVM ${LLVM_VERSION}")
separate_arguments(llvm_archives)
if(CMAKE_CROSSCOMPILING AND CMAKE_SYSROOT)
  # The tools stay this machine's, and the sysroot has the target's LLVM in the same place.
  list(TRANSFORM llvm_archives PREPEND ${CMAKE_SYSROOT})
  string(PREPEND LLVM_INCLUDE_DIRS ${CMAKE_SYSROOT})
endif()

# Static too, so that the products need nothing but the C and C++ runtimes.
find_library(ZLIB_ARCHIVE NAMES libz.a z)
find_library(ZSTD_ARCHIVE NAMES libzstd.a zstd)
if(NOT ZLIB_ARCHIVE OR NOT ZSTD_ARCHIVE)
  message(FATAL_ERROR "LLVM needs zlib and zstd: apt-get install zlib1g-dev libzstd-dev")
endif()

add_library(indexjit_llvm INTERFACE)
target_link_libraries(indexjit_llvm INTERFACE ${llvm_archives} ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE})
# See compiler/llvm/options.cpp.
target_link_options(indexjit_llvm INTERFACE LINKER:--wrap=_ZN4llvm2cl6Option11addArgumentEv)
