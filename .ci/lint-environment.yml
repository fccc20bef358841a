# The linters. scripts/lint installs them in .env-lint/.
channels: [conda-forge]
dependencies:
  - clang-tools=22
  - clang-format=22
  - clang-22  # for the compiler headers that clang-tidy reads
  - ruff=0.16
  - mypy=2.3
