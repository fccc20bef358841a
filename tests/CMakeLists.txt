find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(equigraph-tests ${test_sources})
target_include_directories(equigraph-tests PRIVATE .)
target_compile_options(equigraph-tests PRIVATE -O0)  # Tests take longer to optimize than to run.
target_link_libraries(equigraph-tests PRIVATE equigraph_core GTest::gmock_main)
add_dependencies(equigraph-tests equigraph-worker)
add_test(NAME unit COMMAND equigraph-tests)
# It runs whole models.
set_source_files_properties(cuda/host_device.cpp PROPERTIES COMPILE_OPTIONS -O3)
