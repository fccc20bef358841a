set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(Z3 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # Its name before CMake 4.3.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
find_library(EQUIGRAPH_MINIZ miniz REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Graphviz REQUIRED IMPORTED_TARGET libgvc)
# Its plugins are linked, so that it needs no folder of them, and no list of them, where the program runs.
find_library(EQUIGRAPH_GRAPHVIZ_CORE gvplugin_core REQUIRED HINTS ${Graphviz_LIBDIR}/graphviz)
find_library(EQUIGRAPH_GRAPHVIZ_DOT gvplugin_dot_layout REQUIRED HINTS ${Graphviz_LIBDIR}/graphviz)
cmake_path(GET EQUIGRAPH_GRAPHVIZ_CORE PARENT_PATH graphviz_plugins)

# Built and installed files alike load these libraries from where they are. With two search paths, CMake would pad the
# first with an empty entry, which means the working folder. It leaves out folders in the checkout, so they are named.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_INSTALL_RPATH ${graphviz_plugins} ${Graphviz_LIBDIR})

# ONNX Runtime is loaded at run time, so that users can measure on the one that they deploy. The build needs its
# headers, and a library to load by default: the Python package's if there is one, since that is what most deploy.
find_path(EQUIGRAPH_ORT_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED PATH_SUFFIXES onnxruntime onnxruntime/core/session)
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  file(GLOB packaged "${prefix}/lib/python3.*/site-packages/onnxruntime/capi/libonnxruntime.so*")
  if(packaged)
    list(GET packaged -1 packaged)
    set(EQUIGRAPH_ORT_LIBRARY ${packaged} CACHE FILEPATH "The ONNX Runtime to load unless the user names another")
  endif()
endforeach()
find_library(EQUIGRAPH_ORT_LIBRARY onnxruntime REQUIRED)
