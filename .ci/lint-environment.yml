# The linters. scripts/lint installs them in .env-lint/.
channels: [conda-forge]
dependencies:
  - clang-tools=22
  - clang-format=22
  - ruff=0.16
  - mypy=2.3
