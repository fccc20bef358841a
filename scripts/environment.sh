# Sourced by the other scripts. Creates the conda environment in .env/ if it is missing or outdated, and puts it first
# on the PATH. Sets $root, $env and $build.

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
  local packages wheels
  mapfile -t packages < <(sed -n '/^ *- *pip:/!s/^ *- *\([^ #[:space:]]*\).*/\1/p' "$@")
  mapfile -t wheels < <(sed -n 's/^ *- *pip: *\[\(.*\)\].*/\1/p' "$@" | sed 's/, */\n/g')
  "$tool" "$action" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${packages[@]}" >&2
  ((${#wheels[@]} == 0)) || "$folder/bin/python" -m pip install --quiet --root-user-action=ignore "${wheels[@]}" >&2
  cat "$@" >"$folder/.installed"
}

# A machine with a driver and no toolkit gets one in the environment.
specs=("$root/environment.yml")
[[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]] && PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
toolkit=$(command -v nvcc || true)
if [[ -z $toolkit || $toolkit == "$env"/* ]] && nvidia-smi --list-gpus >/dev/null 2>&1; then
  specs+=("$root/cuda/environment.yml")
fi
ensure_environment "$env" "${specs[@]}"

export PATH=$env/bin:$PATH ORT_DISABLE_TELEMETRY=1
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root} CCACHE_COMPILERCHECK=content
