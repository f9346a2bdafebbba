add_subdirectory(${PROJECT_SOURCE_DIR}/examples/export example)
add_test(NAME export_example COMMAND embedding)
