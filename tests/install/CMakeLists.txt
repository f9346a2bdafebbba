add_test(NAME install COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check_install.sh
         ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})

# Never built here: it only shows the examples to clang-tidy.
add_library(indexjit_examples OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/c/embedding.c
            ${PROJECT_SOURCE_DIR}/examples/cpp/tensor_demo.cpp)
target_link_libraries(indexjit_examples PRIVATE indexjit::indexjit)
