# Added to the environment on any machine that has an NVIDIA driver, so that whole models run on the CUDA provider.
channels: [conda-forge]
dependencies:
  - pip: [onnxruntime-gpu==1.32.0]  # the same release as in environment.yml, whose files it replaces
