cmake_minimum_required(VERSION 3.25)
project(Equigraph VERSION 0.1.0 LANGUAGES CXX)

option(EQUIGRAPH_TESTS "Build the tests" ON)
option(EQUIGRAPH_UNITY "Compile each folder as one unit, which reads its headers once" ON)
option(EQUIGRAPH_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program finds its worker and its plugin beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O2>)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-fno-semantic-interposition>"
                    $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${EQUIGRAPH_WERROR}>>:-Werror>)
add_link_options(LINKER:--as-needed)

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Unity.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "src/cli/|src/runtime/worker/")
add_library(equigraph_core STATIC ${sources})
equigraph_unity(equigraph_core)
equigraph_embed(equigraph_core rules/*.rules src/render/assets/*)
target_include_directories(equigraph_core PUBLIC include src)
target_link_libraries(equigraph_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json TBB::tbb
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf SQLite3::SQLite3 z3::libz3 PkgConfig::Graphviz
          ${EQUIGRAPH_GRAPHVIZ_CORE} ${EQUIGRAPH_GRAPHVIZ_DOT} ${EQUIGRAPH_MINIZ} Threads::Threads ${CMAKE_DL_LIBS})
# The float16 conversions come from the static libgcc, because the shared one has them only since GCC 12.
target_link_libraries(equigraph_core PRIVATE -lgcc)
set_source_files_properties(src/runtime/locate.cpp PROPERTIES
  COMPILE_DEFINITIONS EQUIGRAPH_DEFAULT_ORT_LIBRARY="${EQUIGRAPH_ORT_LIBRARY}")
# Folding large weights spends its time in these loops.
set_source_files_properties(src/ops/numeric.cpp PROPERTIES COMPILE_OPTIONS -O3)

file(GLOB worker_sources CONFIGURE_DEPENDS src/runtime/worker/*.cpp)
add_executable(equigraph-worker ${worker_sources})
equigraph_unity(equigraph-worker)
target_include_directories(equigraph-worker SYSTEM PRIVATE ${EQUIGRAPH_ORT_INCLUDE_DIR})
target_link_libraries(equigraph-worker PRIVATE equigraph_core)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(equigraph ${cli_sources})
equigraph_unity(equigraph)
target_link_libraries(equigraph PRIVATE equigraph_core CLI11::CLI11)
target_compile_definitions(equigraph PRIVATE EQUIGRAPH_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimize. But the linker keeps this target's copy of each template for the whole program, so not -O0.
target_compile_options(equigraph PRIVATE -O1)
add_dependencies(equigraph equigraph-worker)

# What other programs link: the same code, with none of its dependencies in sight.
add_library(equigraph_library SHARED $<TARGET_OBJECTS:equigraph_core>)
add_library(Equigraph::equigraph ALIAS equigraph_library)
set_target_properties(equigraph_library PROPERTIES OUTPUT_NAME equigraph EXPORT_NAME equigraph VERSION ${PROJECT_VERSION})
target_compile_features(equigraph_library PUBLIC cxx_std_20)
target_include_directories(equigraph_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(equigraph_library PRIVATE equigraph_core)
target_link_options(equigraph_library INTERFACE LINKER:-rpath-link,${graphviz_plugins})  # For a linker with a sysroot.
add_dependencies(equigraph_library equigraph-worker)

add_subdirectory(cuda)
set(companions equigraph-worker)
if(TARGET equigraph_cuda)
  list(APPEND companions equigraph_cuda)
endif()

add_subdirectory(python)
if(SKBUILD)  # A wheel holds the Python package alone.
  return()
endif()
add_subdirectory(examples)
include(cmake/Install.cmake)

if(EQUIGRAPH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
