find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp)
if(NOT CLI11_INCLUDE_DIR)
  message(FATAL_ERROR "indexjit needs CLI11's headers: apt-get install libcli11-dev")
endif()

# The wheel's command is this same code in the extension, so that the wheel holds LLVM once.
add_library(indexjit_command OBJECT command.cpp reports.cpp values.cpp)
target_include_directories(indexjit_command SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_include_directories(indexjit_command PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(reports.cpp PROPERTIES COMPILE_DEFINITIONS INDEXJIT_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  add_executable(indexjit_cli main.cpp)
  add_executable(indexjit::cli ALIAS indexjit_cli)
  set_target_properties(indexjit_cli PROPERTIES OUTPUT_NAME indexjit EXPORT_NAME cli)
  target_link_libraries(indexjit_cli PRIVATE indexjit_command indexjit_core)
  indexjit_hide_dependencies(indexjit_cli)
endif()
