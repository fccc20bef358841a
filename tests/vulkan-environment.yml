# A Vulkan device in software, on which tests/target/test_providers.py runs the WebGPU plug-in.
channels: [conda-forge]
dependencies:
  - mesa-lavapipe=26.2.3
  - libvulkan-loader
