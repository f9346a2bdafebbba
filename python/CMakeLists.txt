find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

function(ask_python result code)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${code}" OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

ask_python(nanobind_ROOT "import nanobind; print(nanobind.cmake_dir())")
find_package(nanobind CONFIG REQUIRED)

# Debian's DLPack header is too old for the exchange table; this wheel carries a current one.
ask_python(tvm_ffi_folder
           "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])")

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_STATIC FREE_THREADED NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core SYSTEM PRIVATE ${tvm_ffi_folder}/include ${Python_NumPy_INCLUDE_DIRS}
                           ${Python_INCLUDE_DIRS})
target_compile_definitions(_core PRIVATE INDEXJIT_VERSION="${PROJECT_VERSION}")
# Python binds all of a module's symbols as it loads it, so a call needn't take the linker's stubs.
target_compile_options(_core PRIVATE -fno-plt)
target_link_libraries(_core PRIVATE indexjit_command indexjit_core)
indexjit_export_only(_core PyInit__core)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION indexjit)
else()
  # Beside the package's sources, where the development environment imports it from.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/indexjit)
endif()
