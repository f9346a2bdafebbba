# indexjit_embed(<function> <file>) builds a file's bytes into the library. Code that wants them
# declares `std::string_view indexjit::embedded::<function>();`. The file may be a generated one.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  file(WRITE ${OUTPUT} "#include <string_view>\nnamespace indexjit::embedded {\n"
       "std::string_view ${NAME}() {\n  static constexpr char kBytes[] = \"${bytes}\";\n"
       "  return {kBytes, sizeof kBytes - 1};\n}\n}\n")
  return()
endif()

function(indexjit_embed name file)
  cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(source ${PROJECT_BINARY_DIR}/embedded/${name}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${file} -DOUTPUT=${source}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE} VERBATIM)
  target_sources(indexjit_core PRIVATE ${source})
endfunction()
