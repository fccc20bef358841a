# What the plugin and ONNX Runtime's CUDA provider need on a CUDA 12 driver. scripts/cuda.sh installs it.
channels: [conda-forge]
dependencies:
  - cuda-version=12.8  # The first whose headers take GCC 14. It runs on any CUDA 12 driver.
  - cuda-nvcc-impl  # nvcc without a second GCC
  - cuda-cudart-dev
  - libcublas-dev
  - libcudnn-dev=9
  # Only the provider needs these.
  - cuda-cudart
  - cuda-nvrtc
  - libcufft
  - libcurand
