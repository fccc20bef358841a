# The plugin's own code on a test double of the CUDA runtime, cuDNN and cuBLASLt. It is never installed.

set(kernels ${PROJECT_SOURCE_DIR}/cuda/kernels.cu)
add_library(equigraph_cuda_double MODULE cublas_api.cpp cudnn_api.cpp machine.cpp memory.cpp own_kernels.cpp
            runtime_api.cpp threads.cpp ../cuda/library_calls.cpp ${kernels})
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-include;cuda_double/device_code.h;-Wno-unknown-pragmas")
set_source_files_properties(../cuda/library_calls.cpp PROPERTIES COMPILE_OPTIONS -O3)
# The fortified longjmp refuses to move between stacks.
set_source_files_properties(threads.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE)
target_include_directories(equigraph_cuda_double PRIVATE ..)
target_link_libraries(equigraph_cuda_double PRIVATE equigraph_cuda_host -lgcc)
# The plugin's calls reach the double's functions before the libraries', and its steady_clock::now() is the virtual one.
target_link_options(equigraph_cuda_double PRIVATE LINKER:-Bsymbolic LINKER:--wrap=_ZNSt6chrono3_V212steady_clock3nowEv)
get_target_property(search_path equigraph_cuda INSTALL_RPATH)
set_target_properties(equigraph_cuda_double PROPERTIES INSTALL_RPATH "${search_path}")

target_sources(equigraph-tests PRIVATE capture_test.cpp)
get_directory_property(cuda_headers DIRECTORY ${PROJECT_SOURCE_DIR}/cuda DEFINITION CUDAToolkit_INCLUDE_DIRS)
list(TRANSFORM cuda_headers PREPEND -isystem)
set_source_files_properties(capture_test.cpp TARGET_DIRECTORY equigraph-tests PROPERTIES COMPILE_OPTIONS "${cuda_headers}")
add_dependencies(equigraph-tests equigraph_cuda_double)
