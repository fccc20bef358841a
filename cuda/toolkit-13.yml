# What the plugin and ONNX Runtime's CUDA provider need on a CUDA 13 driver. scripts/cuda.sh installs it.
channels: [conda-forge]
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl  # nvcc without a second GCC
  - cuda-cudart-dev
  - libcublas-dev
  - libcudnn-dev=9
  # Only the provider needs these.
  - cuda-cudart
  - cuda-nvrtc
  - libcufft
  - libcurand
