#!/usr/bin/env python3
"""Build ONNX Runtime's real CUDA provider over inert CUDA libraries, and print the file to give to --ort-library.

The libraries' kernels do nothing. So the provider's placement of nodes, its fusions, its options and its errors are
real on a machine with no GPU, and there are no values and no times. Needs gcc.
"""

import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from wheels import FOLDER, installed, runtime_of

RUNTIME = "onnxruntime-gpu==1.32.0"
OLDER_RUNTIME = "onnxruntime-gpu==1.26.0"
# For each runtime, the headers of the CUDA that it is built for.
HEADERS = {
    RUNTIME: ["nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88"],
    OLDER_RUNTIME: ["nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cuda-nvcc-cu12==12.8.93"],
}
SOURCE = Path(__file__).with_suffix(".c")


def entry_points(provider: Path) -> set[str]:
    """The provider looks cuDNN's functions up by name as it runs, so its table of symbols would not show them all."""
    names = re.findall(rb"\0((?:__)?cu(?:da|dnn|blas|fft|rand)?[A-Z]\w+)(?=\0)", provider.read_bytes())
    return {name.decode() for name in names}


def libraries_of(provider: Path) -> list[str]:
    """Those of CUDA's that the provider links, or opens as it runs."""
    names = re.findall(rb"\0(lib(?:cu(?:dart|blas|blasLt|fft|rand)|nvrtc)\.so\.\d+)(?=\0)", provider.read_bytes())
    return sorted({name.decode() for name in names} | {"libcuda.so.1", "libcudnn.so.9"})


def compile_into(folder: Path, requirement: str) -> None:
    def gcc(*arguments: str | Path) -> None:
        subprocess.run(["gcc", *arguments], cwd=folder, check=True)

    runtime = runtime_of(requirement)
    cuda_provider = runtime.with_name("libonnxruntime_providers_cuda.so")
    names, libraries = entry_points(cuda_provider), libraries_of(cuda_provider)
    (folder / "empty.c").write_text("".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in names))
    headers = [f"-I{installed(wheel, 'nvidia/*/include')}" for wheel in HEADERS[requirement]]
    gcc("-c", "-fPIC", "-w", *headers, SOURCE, "empty.c")
    for library in libraries:  # Each gets every entry point, under its own version name.
        (folder / "versions").write_text(f"{library} {{ global: cu*; __cu*; }};")
        gcc("-shared", f"-Wl,-soname,{library},--version-script,versions", "inert_cuda.o", "empty.o", "-o", library)
    # This one has no code. It loads the inert libraries ahead of any real ones, and only in the process that holds the
    # runtime, so that the plugin's test double still gets the real ones.
    (folder / "libonnxruntime.so.1").symlink_to(runtime)
    link = "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN"
    gcc("-shared", link, *libraries, "libonnxruntime.so.1", "-o", "libonnxruntime.so")
    for provider in runtime.parent.glob("libonnxruntime_providers_*.so"):
        (folder / provider.name).symlink_to(provider)


def inert_runtime(requirement: str = RUNTIME) -> Path:
    """A libonnxruntime.so with the inert libraries beside it. It is built once for each version of the sources."""
    version = hashlib.sha256(SOURCE.read_bytes() + Path(__file__).read_bytes() + requirement.encode()).hexdigest()[:8]
    folder = FOLDER / f"inert-cuda-{version}"
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=FOLDER))
        compile_into(scratch, requirement)
        scratch.rename(folder)
    return folder / "libonnxruntime.so"


if __name__ == "__main__":
    print(inert_runtime())
