# Added to the environment on a machine that has an NVIDIA driver and no CUDA Toolkit.
channels: [conda-forge]
dependencies:
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - libcublas-dev
  - libcudnn-dev=9
  # ONNX Runtime's CUDA provider also needs these.
  - cuda-cudart
  - cuda-nvrtc
  - libcufft
  - libcurand
