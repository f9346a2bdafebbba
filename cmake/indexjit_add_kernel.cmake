# indexjit_add_kernel(<name> TEXT <plan> ARGS <type>... [OPTIONS <flag>...])
#
# Exports a plan at build time, as `indexjit export` does. A target that links <name> gets the
# header <name>.h and the library. OPTIONS are further flags of that command.
#
#   indexjit_add_kernel(take_rows TEXT "x[i]" ARGS "x:f32[rows,256]" "i:i64[n]"
#                       OPTIONS --cpu x86-64-v3)
#   target_link_libraries(app PRIVATE take_rows)

function(indexjit_add_kernel name)
  cmake_parse_arguments(PARSE_ARGV 1 kernel "" TEXT "ARGS;OPTIONS")
  if(NOT DEFINED kernel_TEXT OR NOT DEFINED kernel_ARGS OR DEFINED kernel_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "usage: indexjit_add_kernel(<name> TEXT <plan> ARGS <type>... [OPTIONS <flag>...])")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/indexjit_kernels/${name})
  # A file carries the text, which may hold line breaks and characters that a build rule can't.
  file(WRITE ${folder}/plan.new "${kernel_TEXT}")
  configure_file(${folder}/plan.new ${folder}/plan.txt COPYONLY)
  list(TRANSFORM kernel_ARGS PREPEND --arg=)

  add_custom_command(OUTPUT ${folder}/${name}.h ${folder}/lib${name}.a VERBATIM
    DEPENDS indexjit::cli ${folder}/plan.txt
    COMMENT "Exporting the kernel ${name}"
    COMMAND indexjit::cli export --file ${folder}/plan.txt ${kernel_ARGS} --name ${name}
            --out ${folder} ${kernel_OPTIONS})
  add_library(${name} INTERFACE ${folder}/${name}.h)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${name} INTERFACE $<BUILD_INTERFACE:${folder}/lib${name}.a>)
endfunction()
