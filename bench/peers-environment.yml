# The newest releases of the tools that Equigraph is compared with. bench/run installs them in .env-peers/.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
  - pip: [onnxruntime, sympy, onnxslim, onnxsim, onnxscript]
