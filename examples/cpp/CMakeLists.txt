cmake_minimum_required(VERSION 3.22)
project(indexjit_cpp_example CXX)

find_package(indexjit 0.1 REQUIRED)
add_executable(tensor_demo tensor_demo.cpp)
target_link_libraries(tensor_demo PRIVATE indexjit::indexjit)
