find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/cuda_double/")
add_executable(equigraph-tests ${test_sources})
target_include_directories(equigraph-tests PRIVATE .)
target_compile_options(equigraph-tests PRIVATE -O0)  # Tests take longer to optimize than to run.
target_link_libraries(equigraph-tests PRIVATE equigraph_core GTest::gmock_main)
add_dependencies(equigraph-tests equigraph-worker)
add_test(NAME unit COMMAND equigraph-tests)
set_source_files_properties(support/testing.cpp PROPERTIES COMPILE_DEFINITIONS EQUIGRAPH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# They run whole models.
set_source_files_properties(cuda/host_device.cpp cuda/library_calls.cpp PROPERTIES COMPILE_OPTIONS -O3)

if(TARGET equigraph_cuda)
  add_subdirectory(cuda_double)
endif()

# The one test that reads ONNX's own schemas.
set_source_files_properties(ops/operand_types_test.cpp PROPERTIES COMPILE_DEFINITIONS "ONNX_ML=1;ONNX_NAMESPACE=onnx")
