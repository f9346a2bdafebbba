cmake_minimum_required(VERSION 3.22)
project(indexjit_c_example C)

find_package(indexjit 0.1 REQUIRED)
add_executable(embedding embedding.c)
target_link_libraries(embedding PRIVATE indexjit::indexjit)
