# Everything that building, running and testing Equigraph needs. scripts/build installs it in .env/.
channels: [conda-forge]
dependencies:
  - gxx=14
  - sysroot_linux-64=2.28
  - cmake>=4.4
  - ninja
  - pkg-config
  - ccache
  - patchelf
  - libonnx=1.22
  - libprotobuf
  - onnxruntime-cpp=1.24.2=*cpu  # for its headers
  - tbb-devel
  - libz3
  - graphviz
  - cli11
  - nlohmann_json
  - fmt
  - libsqlite
  - miniz
  - gtest
  - nanobind
  - scikit-build-core
  - python=3.11
  - onnx=1.22.0=*_2              # the build that shares libonnx
  - pytest
  - pip
  - pip: [onnxruntime==1.32.0]   # the library to load by default, as its makers build it
