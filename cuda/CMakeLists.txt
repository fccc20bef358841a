# The device plugin. The program loads it at run time, so everything else builds and runs without CUDA.

# Scripts name this target, which exists with or without a toolkit.
add_custom_target(equigraph_plugins)

option(EQUIGRAPH_CUDA "Build the CUDA plugin if there is a toolkit" ON)
if(EQUIGRAPH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
  message(STATUS "No CUDA Toolkit 12 or later with cuBLAS: building without the CUDA plugin")
  return()
endif()

# cuDNN may be a wheel of one of the Pythons on the PATH. A wheel has no unversioned library.
set(cudnn_roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_TARGET_DIR} ${CUDAToolkit_LIBRARY_ROOT} /usr)
string(REPLACE ":" ";" program_folders "$ENV{PATH}")
foreach(folder IN LISTS program_folders)
  file(GLOB wheels "${folder}/../lib/python3*/*-packages/nvidia/cudnn")
  list(APPEND cudnn_roots ${wheels})
endforeach()
# Debian's folders are named here because conda's compiler does not search them.
find_file(EQUIGRAPH_CUDNN_HEADER cudnn.h HINTS ${cudnn_roots} PATH_SUFFIXES include include/x86_64-linux-gnu)
find_library(EQUIGRAPH_CUDNN_LIBRARY libcudnn.so.9 HINTS ${cudnn_roots} PATH_SUFFIXES lib lib64 lib/x86_64-linux-gnu)
if(NOT EQUIGRAPH_CUDNN_HEADER OR NOT EQUIGRAPH_CUDNN_LIBRARY)
  message(WARNING "There is a CUDA Toolkit but no cuDNN 9: building without the CUDA plugin. "
                  "Install cuDNN, or name its folder in CUDNN_ROOT.")
  return()
endif()
cmake_path(GET EQUIGRAPH_CUDNN_LIBRARY PARENT_PATH cudnn_folder)
# ONNX Runtime's CUDA provider finds the libraries through the worker's search path, with or without the plugin.
set_property(TARGET equigraph-worker APPEND PROPERTY INSTALL_RPATH ${cudnn_folder} ${CUDAToolkit_LIBRARY_DIR})

# Only cuDNN's own headers go on the include path: the folder that holds them may hold another C library's too.
cmake_path(GET EQUIGRAPH_CUDNN_HEADER PARENT_PATH cudnn_include)
file(GLOB cudnn_headers ${cudnn_include}/cudnn*.h)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cudnn)
foreach(header IN LISTS cudnn_headers)
  cmake_path(GET header FILENAME name)
  file(CREATE_LINK ${header} ${CMAKE_CURRENT_BINARY_DIR}/cudnn/${name} SYMBOLIC)
endforeach()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER} CACHE FILEPATH "The compiler that nvcc calls")
# Machine code from Turing to Hopper, since a driver older than the toolkit cannot compile its PTX. That is for later GPUs.
set(CMAKE_CUDA_ARCHITECTURES "75;80-real;90-real" CACHE STRING "The GPUs to compile for")
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
# A toolkit that refuses our compiler would be a fatal error in enable_language.
separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin=${CMAKE_CUDA_HOST_COMPILER} ${flags} -std=c++20 -x cu -c /dev/null -o probe.o
                WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE failed OUTPUT_VARIABLE why ERROR_VARIABLE why)
if(failed)
  message(WARNING "${CMAKE_CUDA_COMPILER} does not work with ${CMAKE_CUDA_HOST_COMPILER}: building without the CUDA plugin. "
                  "Name another toolkit in CUDAToolkit_ROOT; GCC 14 needs CUDA 12.8 or later. It says:\n${why}")
  return()
endif()
enable_language(CUDA)

# The plugin's host code. The tests link it a second time, against a double of the libraries.
add_library(equigraph_cuda_host OBJECT cublas_calls.cpp cudnn_calls.cpp gpu.cpp status.cpp timing.cpp)
target_include_directories(equigraph_cuda_host PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(equigraph_cuda_host SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/cudnn)
target_link_libraries(equigraph_cuda_host PUBLIC CUDA::cublasLt ${EQUIGRAPH_CUDNN_LIBRARY})
# The program exports nothing to it, so a call into the core must fail here and not on a user's GPU.
target_link_options(equigraph_cuda_host INTERFACE LINKER:--no-undefined)

add_library(equigraph_cuda MODULE kernels.cu)
set_target_properties(equigraph_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
set_property(TARGET equigraph_cuda APPEND PROPERTY INSTALL_RPATH ${cudnn_folder} ${CUDAToolkit_LIBRARY_DIR})
target_compile_options(equigraph_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-O2>)
target_link_libraries(equigraph_cuda PRIVATE equigraph_cuda_host CUDA::cudart_static)
add_dependencies(equigraph_plugins equigraph_cuda)
