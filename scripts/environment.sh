# Sourced by the other scripts. Creates the conda environment in .env/ if it is missing or outdated, and puts it first
# on the PATH. Sets $root, $env and $build, and what cuda.sh sets.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
env=${EQUIGRAPH_ENV:-$root/.env}
build=${EQUIGRAPH_BUILD:-$root/build}

# ensure_environment FOLDER FILE...: makes FOLDER hold the packages that the files list.
ensure_environment() {
  local folder=$1 tool action=create
  shift
  cat "$@" | cmp -s - "$folder/.installed" && return
  tool=$(command -v micromamba || command -v mamba || command -v conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
  if [[ -z $tool ]]; then
    echo "Equigraph installs its compiler and libraries with micromamba, mamba or conda, and found none." >&2
    echo "Get one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    echo "Or bring your own libraries and use CMake directly: see docs/contributing.md." >&2
    exit 2
  fi
  echo "Installing the packages of ${*##*/} in $folder. This happens once." >&2
  [[ -d $folder/conda-meta ]] && action=install
  local packages wheels wheel log
  mapfile -t packages < <(sed -n '/^ *- *pip:/!s/^ *- *\([^ #[:space:]]*\).*/\1/p' "$@")
  mapfile -t wheels < <(sed -n 's/^ *- *pip: *\[\(.*\)\].*/\1/p' "$@" | sed 's/, */\n/g')
  # With --quiet, micromamba would not say why it fails.
  if ! log=$("$tool" "$action" --yes --prefix "$folder" --override-channels --channel conda-forge "${packages[@]}" 2>&1); then
    tail -n 30 <<<"$log" >&2
    return 1
  fi
  for wheel in "${wheels[@]}"; do  # In order, since a later one may replace the files of an earlier one.
    "$folder/bin/python" -m pip install --quiet --root-user-action=ignore "$wheel" >&2 || return
  done
  cat "$@" >"$folder/.installed"
}

ensure_environment "$env" "$root/environment.yml"
[[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]] && PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
source "$root/scripts/cuda.sh"

for hook in "$env"/lib/python3.*/site-packages; do
  # Imported first, ONNX Runtime's wheel would load the system's C++ library, which may be too old for conda's onnx. So
  # the environment's Python loads its own as it starts.
  [[ -e $hook/cxx_library.pth ]] || echo 'import ctypes; ctypes.CDLL("libstdc++.so.6")' >"$hook/cxx_library.pth"
  # The two builds of ONNX Runtime have files of the same names, so the GPU's goes before the other and not over it.
  line="import sys; sys.path.insert(0, sys.prefix + '${gpu_runtime#"$env"}')"
  if [[ -z $gpu_runtime ]]; then
    rm -f "$hook/gpu_runtime.pth"
  elif ! cmp -s - "$hook/gpu_runtime.pth" <<<"$line"; then
    echo "$line" >"$hook/gpu_runtime.pth"
  fi
done

export PATH=$env/bin:$PATH ORT_DISABLE_TELEMETRY=1
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root} CCACHE_COMPILERCHECK=content
