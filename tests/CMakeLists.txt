find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(indexjit_tests ${sources})
target_link_libraries(indexjit_tests PRIVATE indexjit_core GTest::gmock)
target_include_directories(indexjit_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
indexjit_hide_dependencies(indexjit_tests)
add_test(NAME cpp COMMAND indexjit_tests --gtest_brief=1)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
