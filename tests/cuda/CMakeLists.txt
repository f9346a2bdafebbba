# A stand-in for libcuda.so.1 that runs kernels on the host. It is for tests, and never installed.

find_program(STAND_IN_COMPILER g++ REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(cuda_stand_in SHARED ${sources})
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_stand_in PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_stand_in PRIVATE
  STAND_IN_COMPILER="${STAND_IN_COMPILER}"
  STAND_IN_SHIM="${CMAKE_CURRENT_SOURCE_DIR}/stand_in/shim.cuh"
  STAND_IN_CACHE="${CMAKE_CURRENT_BINARY_DIR}/kernels")
# The fortified longjmp refuses to switch stacks, which is what fibers use it for.
target_compile_options(cuda_stand_in PRIVATE -U_FORTIFY_SOURCE -fno-sanitize=all)

# NVRTC comes from the Python environment, so that no CUDA toolkit is needed.
if(INDEXJIT_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_executable(device_pointer_test device_pointer_test.cpp ../cpp/main.cpp)
  target_include_directories(device_pointer_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(device_pointer_test PRIVATE indexjit cuda_stand_in GTest::gmock)
  add_test(NAME device_pointers COMMAND device_pointer_test --gtest_brief=1)
  set_tests_properties(device_pointers PROPERTIES
    ENVIRONMENT LD_LIBRARY_PATH=${Python_SITEARCH}/nvidia/cu13/lib)
endif()
