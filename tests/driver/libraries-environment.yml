# The libraries that load folders of models, for test_libraries.py. Its Python is the one that the package is built for.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch-cpu=2.10
  - transformers=4.57.6
  - scikit-image
  - pip
  - pip: [optimum-onnx==0.1.0, sentence-transformers<6, onnx-ir, onnxruntime-genai==0.11.4]
