# The exporter of the benchmark models. bench/run installs it in .env-bench/.
channels: [conda-forge]
dependencies:
  - python=3.12
  - onnx=1.21
  - onnxscript
  - pytorch-cpu=2.10
  - torchvision=0.25=*cpu*
  - transformers=5.17
  - timm=1.0.27
