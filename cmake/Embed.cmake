# Compiles files into the library, for `embedded_files` in src/support/embedded.h. Run as a script, it writes OUTPUT
# from FILES, which are relative to the working directory.

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(name IN LISTS FILES)
    file(READ ${name} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND entries "      {\"${name}\", \"${escaped}\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "#include \"support/embedded.h\"\n\n"
    "const std::map<std::string_view, std::string_view>& equigraph::embedded_files() {\n"
    "  static const std::map<std::string_view, std::string_view> files{\n${entries}  };\n  return files;\n}\n")
  return()
endif()

function(equigraph_embed target)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${ARGN})
  set(output ${PROJECT_BINARY_DIR}/embedded_files.cpp)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=${output} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  target_sources(${target} PRIVATE ${output})
endfunction()
