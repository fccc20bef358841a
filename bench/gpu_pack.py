"""Write the GPU check as an archive that runs wherever it is unpacked, with no network and no build.

The machine brings the driver, cuBLAS, cuDNN, and a Python with onnx and onnxruntime.
"""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ["equigraph", "equigraph-worker", "equigraph-tests", "libequigraph_cuda.so"]
SCRIPTS = ["bench/*.py", "bench/models/*.py", "examples/taso_graphs.py", "python/equigraph/builder.py"]
LARGEST_MIB = 50
LAUNCHER = """#!/bin/sh
# Runs the GPU tests and benchmarks; see --help. PYTHON names an interpreter that has onnx and onnxruntime.
here=$(dirname "$(readlink -f "$0")")
EQUIGRAPH_BUILD=$here exec "${PYTHON:-python3}" "$here/bench/gpu_check.py" "$@"
"""


def own_libraries(program: Path) -> dict[str, Path]:
    """The libraries that a program loads from our environment, by the names that it asks for, without NVIDIA's."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.+) \(0x", listing)}
    environment = Path(sys.prefix).resolve()
    return {
        name: path
        for name, path in found.items()
        if path.is_relative_to(environment) and not name.startswith(("libcu", "libnv"))
    }


def copy_binary(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target], check=True)


def pack(programs: Path, archive: Path) -> None:
    if missing := [name for name in PROGRAMS if not (programs / name).exists()]:
        sys.exit(f"{programs} lacks {', '.join(missing)}; the plugin is built where there is a CUDA Toolkit with cuDNN")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "equigraph-gpu-check"
        libraries: dict[str, Path] = {}
        for name in PROGRAMS:
            copy_binary(programs / name, folder / "bin" / name)
            libraries |= own_libraries(programs / name)
        for name, path in libraries.items():
            copy_binary(path, folder / "lib" / name)
        for script in (path for pattern in SCRIPTS for path in ROOT.glob(pattern)):
            (folder / script.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(script, folder / script.relative_to(ROOT))
        (folder / "gpu-check").write_text(LAUNCHER)
        (folder / "gpu-check").chmod(0o755)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(folder, folder.name)
    size = archive.stat().st_size / 2**20
    if size >= LARGEST_MIB:
        sys.exit(f"{archive} takes {size:.1f} MiB, and has to stay under {LARGEST_MIB}")
    print(f"Wrote {archive}, {size:.1f} MiB. Unpack it with tar -xzf, and run {folder.name}/gpu-check.")
