add_test(NAME release_programs COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check_programs.sh
         ${CMAKE_CURRENT_SOURCE_DIR}/0.1.0 ${PROJECT_SOURCE_DIR}/include $<TARGET_FILE_DIR:indexjit>
         ${DLPACK_INCLUDE_DIR})
