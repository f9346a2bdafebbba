# Compiler and linker settings for all of the project's own targets.

# Contraction is off so that the interpreter rounds as generated code does.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -ffunction-sections -fdata-sections)
if(INDEXJIT_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these falsely inside std::string, std::optional and LLVM's headers.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    # The generic tuning clears small structures with `rep stos`, which a warm call would notice.
    add_compile_options(-mtune=znver2)
  endif()
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(INDEXJIT_QUICK)
  # Optimising takes far longer than running the tests without, even instrumented or emulated.
  add_compile_options(-O0)
endif()

if(INDEXJIT_SANITIZE STREQUAL "address")
  # One build serves the tests and the fuzzers. The check of function types reads the bytes before
  # a function, which generated code doesn't have.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function)
elseif(INDEXJIT_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
elseif(INDEXJIT_SANITIZE)
  message(FATAL_ERROR "INDEXJIT_SANITIZE must be address or thread, but is '${INDEXJIT_SANITIZE}'")
endif()
if(INDEXJIT_SANITIZE)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -gline-tables-only)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# LLVM's archives take the default linker several times as long.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld HAVE_LLD)
if(HAVE_LLD)
  # A call between other work waits for each page of code that it touches. So the functions of a
  # warm call are marked `hot`, which puts them side by side; other linkers do that unasked.
  add_link_options(-fuse-ld=lld LINKER:-z,keep-text-section-prefix)
  add_link_options(LINKER:-T,${CMAKE_CURRENT_LIST_DIR}/options.ld)
endif()

# Packing LLVM's relocations saves a tenth of an import. That needs glibc 2.36, and a newer lld than
# some systems' own.
if(HAVE_LLD AND EXISTS ${LLVM_TOOLS_DIR}/ld.lld AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("#include <features.h>
    static_assert(__GLIBC_PREREQ(2, 36));
    int main() {}" HAVE_GLIBC_2_36)
  if(HAVE_GLIBC_2_36)
    add_link_options(-B${LLVM_TOOLS_DIR} LINKER:-z,pack-relative-relocs)
  endif()
endif()

# The disk cache tells builds apart by this hash of the binary.
add_link_options(LINKER:--build-id)

# Numba, Triton and JAX each bring an LLVM into the process, so ours must be invisible.
function(indexjit_hide_dependencies target)
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--as-needed)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/options.ld)
  if(NOT INDEXJIT_SANITIZE)  # A sanitizer's malloc comes from an archive too, and must be seen.
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
endfunction()

# Hides all of a shared library's symbols but those that match the patterns. Visibility alone
# leaves the standard library's templates in sight.
function(indexjit_export_only target)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${ARGN}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  indexjit_hide_dependencies(${target})
endfunction()
