cmake_minimum_required(VERSION 3.22)
project(indexjit_export_example LANGUAGES C)

if(NOT TARGET indexjit::cli)
  find_package(indexjit REQUIRED)
endif()

indexjit_add_kernel(take_rows TEXT "table[tokens]" ARGS "table:f32[rows,4]" "tokens:i64[n]")
indexjit_add_kernel(add_rows TEXT "table[tokens] += updates"
                    ARGS "table:f32[rows,4]" "tokens:i64[n]" "updates:f32[n,4]"
                    OPTIONS --duplicates frequent)
indexjit_add_kernel(keep TEXT "tokens[wanted]  # How many isn't known; see `length`."
                    ARGS "tokens:i64[n]" "wanted:bool[n]")

add_executable(embedding embedding.c)
set_target_properties(embedding PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(embedding PRIVATE take_rows add_rows keep)
