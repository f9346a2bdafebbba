# Builds what an export carries with it: the drivers as bitcode for each architecture, and the
# parts of its header.

find_program(INDEXJIT_CLANG clang++ PATHS ${LLVM_TOOLS_DIR} NO_DEFAULT_PATH NO_CACHE)
find_program(INDEXJIT_LLVM_LINK llvm-link PATHS ${LLVM_TOOLS_DIR} NO_DEFAULT_PATH NO_CACHE)
if(NOT INDEXJIT_CLANG OR NOT INDEXJIT_LLVM_LINK)
  string(REGEX MATCH "^[0-9]+" major ${LLVM_VERSION})
  message(FATAL_ERROR "indexjit needs clang++ and llvm-link in ${LLVM_TOOLS_DIR}: "
                      "apt-get install clang-${major} llvm-${major}")
endif()

# Freestanding code needs only clang's own headers, so no cross toolchain has to be installed.
function(indexjit_embed_driver architecture)
  file(GLOB sources CONFIGURE_DEPENDS templates/cpu/*.cpp templates/cuda/host/*.cpp
       templates/export/*.cpp)
  set(folder ${PROJECT_BINARY_DIR}/bitcode/${architecture})
  file(MAKE_DIRECTORY ${folder})
  set(parts)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    string(MAKE_C_IDENTIFIER ${name} name)
    set(part ${folder}/${name}.bc)
    add_custom_command(OUTPUT ${part} DEPENDS ${source} DEPFILE ${part}.d VERBATIM
      COMMENT "Building ${name} as ${architecture} bitcode"
      COMMAND ${INDEXJIT_CLANG} --target=${architecture}-linux-gnu -std=c++20 -O2 -fPIC -ffreestanding
              -nostdlibinc -fno-exceptions -fno-rtti -fno-stack-protector -fno-threadsafe-statics
              -fno-ident ${ARGN} -I${PROJECT_SOURCE_DIR} -MD -MF ${part}.d -emit-llvm -c ${source}
              -o ${part})
    list(APPEND parts ${part})
  endforeach()
  add_custom_command(OUTPUT ${folder}/driver.bc DEPENDS ${parts} VERBATIM
    COMMAND ${INDEXJIT_LLVM_LINK} ${parts} -o ${folder}/driver.bc)
  indexjit_embed(export_driver_${architecture} ${folder}/driver.bc)
endfunction()

indexjit_embed_driver(x86_64)
indexjit_embed_driver(aarch64 -mno-outline-atomics)  # Those are calls into libgcc.
indexjit_embed(export_header templates/export/header.h.in)
indexjit_embed(export_options templates/export/options.h)

# Nothing links this. It has the build's own compiler, and clang-tidy, check these sources.
file(GLOB export_runtime CONFIGURE_DEPENDS templates/export/*.cpp)
add_library(indexjit_export_runtime OBJECT ${export_runtime})
target_include_directories(indexjit_export_runtime PRIVATE ${PROJECT_SOURCE_DIR})

include(cmake/indexjit_add_kernel.cmake)
