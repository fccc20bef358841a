# Compiles the sources of each folder of a target as one unit. Most of a small file's time goes into headers and their
# templates, which a unit pays for once. A source with flags of its own stays apart.

function(equigraph_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EQUIGRAPH_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
    string(REPLACE / _ group ${folder})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
