# Sourced by environment.sh. On a machine with an NVIDIA driver, installs a CUDA toolkit and ONNX Runtime's GPU build that
# suit the driver, each in its own folder of the environment. A part that fails is reported and left out.
# Sets $cuda_toolkit and $gpu_runtime to the folders that are ready.

# Prints the newest CUDA that the driver runs, or nothing if there is no driver. The override means what it does to conda.
driver_cuda_version() {
  local report pattern='CUDA[A-Za-z ]* Version *: *([0-9]+\.[0-9]+)'
  if [[ -v CONDA_OVERRIDE_CUDA ]]; then
    echo "$CONDA_OVERRIDE_CUDA"
  elif command -v nvidia-smi >/dev/null || [[ -e /dev/nvidiactl ]]; then
    report=$(nvidia-smi 2>&1) || true  # One broken GPU fails it, though the others work.
    [[ $report =~ $pattern ]] && echo "${BASH_REMATCH[1]}" && return
    echo "Nothing is installed for the GPU, because nvidia-smi names no CUDA version. It says: ${report%%$'\n'*}" >&2
    echo "Repair the driver, or name its CUDA version, as in CONDA_OVERRIDE_CUDA=12.8." >&2
  fi
}

# ensure_wheel FOLDER REQUIREMENT: makes FOLDER hold that one wheel.
ensure_wheel() {
  cmp -s - "$1/.installed" <<<"$2" && return
  echo "Installing $2 in $1. This happens once." >&2
  rm -rf "$1"
  "$env/bin/python" -m pip install --quiet --root-user-action=ignore --no-deps --target "$1" "$2" >&2 &&
    echo "$2" >"$1/.installed"
}

go_on_without() {
  echo "Going on without $1, which did not install for the reason above. The CPU target does not need it." >&2
  echo "The next run tries again, unless CONDA_OVERRIDE_CUDA is set and empty." >&2
}

ensure_cuda() {
  local version major release
  version=$(driver_cuda_version)
  case $version in
    "") return ;;
    12 | 12.*) major=12 release=1.26.0 ;;  # The last release for CUDA 12.
    1[3-9] | 1[3-9].*) major=13 release=1.32.0 ;;  # A driver also runs every earlier CUDA.
    *) echo "Nothing is installed for the GPU: its driver is for CUDA $version. Update it to CUDA 12 or later." >&2 && return ;;
  esac
  local folder=$env/cuda-$major
  if CONDA_OVERRIDE_CUDA=$version ensure_environment "$folder/toolkit" "$root/cuda/toolkit-$major.yml"; then
    cuda_toolkit=$folder/toolkit
  else
    rm -rf "$folder/toolkit"  # A package manager refuses a folder that it left half made.
    go_on_without "the CUDA $major toolkit"
  fi
  if ensure_wheel "$folder/runtime" "onnxruntime-gpu==$release"; then
    gpu_runtime=$folder/runtime
  else
    go_on_without "ONNX Runtime's CUDA provider"
  fi
}

cuda_toolkit="" gpu_runtime=""
ensure_cuda
[[ -z $cuda_toolkit ]] || export CUDAToolkit_ROOT=$cuda_toolkit CUDNN_ROOT=$cuda_toolkit
