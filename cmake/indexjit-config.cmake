# What find_package(indexjit) reads. It defines indexjit::indexjit and indexjit_add_kernel.
include(${CMAKE_CURRENT_LIST_DIR}/indexjit-targets.cmake)

# A project in C alone can't be asked for a C++ standard.
if(CMAKE_CXX_COMPILER_LOADED)
  set_property(TARGET indexjit::indexjit PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/indexjit_add_kernel.cmake)
