"""Make a wheel self-contained: copy in the libraries that it takes from the environment, under names of their own.

auditwheel cannot do this, because it leaves libstdc++ to the system, and the environment's libraries need a newer one
than most systems have. Two copies of libstdc++, protobuf or ONNX in one process bind to each other's symbols, whatever
their files are called. So the symbols are renamed too, and nothing depends on what Python imported first.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = "equigraph_"
# What every manylinux system has.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so\..*|ld-linux.*")
# What the extra [cuda] brings, and where. The last four are for ONNX Runtime's CUDA provider.
NVIDIA = re.compile(r"lib(cudnn|cublas).*")
NVIDIA_WHEELS = ["cudnn", "cu13", "cublas", "cuda_runtime", "cuda_nvrtc", "cufft", "curand"]
LOAD_NVIDIA = ["libequigraph_cuda.so", "equigraph-worker"]
OLDEST_GLIBC = 28  # The sysroot of environment.yml.


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def needed_by(file: Path) -> list[str]:
    """The libraries that a binary asks for and that the wheel has to hold."""
    names = run("patchelf", "--print-needed", file).split()
    return [name for name in names if not SYSTEM.fullmatch(name) and not NVIDIA.fullmatch(name)]


def find_libraries(binaries: list[Path], environment: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    pending = list(binaries)
    while pending:
        for name in set(needed_by(pending.pop())) - found.keys():
            places = [file for folder in ["lib", "lib/graphviz"] if (file := environment / folder / name).exists()]
            if not places:
                sys.exit(f"The wheel needs {name}, which is not in {environment}.")
            found[name] = places[0].resolve()
            pending.append(found[name])
    return found


def private_name(library: str) -> str:
    return f"lib{PREFIX}{library.removeprefix('lib')}"


def symbols(files: list[Path], which: str) -> set[tuple[str, str]]:
    """Dynamic symbols with their versions."""
    listing = run("nm", "--dynamic", "--portability", which, *files)
    return set(re.findall(r"(?m)^([^@\s]+)@*(\S*) [^A] ", listing))  # An A is the name of a version.


def make_private(file: Path, renames: Path, search_path: list[str]) -> None:
    # These versions are now asked of our libstdc++, so they must not read as demands on the system's. The loader only
    # compares a version's name and hash with those in the library, and both sides change alike.
    file.write_bytes(
        re.sub(rb"\0(GLIBCXX|CXXABI)(?=_(\d|TM_|FLOAT))", lambda m: b"\0" + m[1].lower(), file.read_bytes())
    )
    edits = [word for name in needed_by(file) for word in ["--replace-needed", name, private_name(name)]]
    run("patchelf", "--rename-dynamic-symbols", renames, file)
    run("patchelf", *edits, "--force-rpath", "--set-rpath", ":".join(search_path), file)


def search_path_of(binary: Path, environment: Path) -> list[str]:
    """Our libraries; then for NVIDIA's, their wheels, and the toolkit that the plugin was built with."""
    if binary.name not in LOAD_NVIDIA:
        return ["$ORIGIN/lib"]
    linked = [Path(folder) for folder in run("patchelf", "--print-rpath", binary).strip().split(":") if folder]
    toolkit = [str(folder) for folder in linked if not folder.resolve().is_relative_to(environment.resolve())]
    return ["$ORIGIN/lib", *(f"$ORIGIN/../nvidia/{wheel}/lib" for wheel in NVIDIA_WHEELS), *toolkit]


def copy_licenses(files: list[Path], environment: Path, folder: Path) -> None:
    """Name the packages that the files came from, and ONNX Runtime, and copy their licenses."""
    wanted = {str(file.relative_to(environment.resolve())) for file in files}
    lines = []
    folder.mkdir(exist_ok=True)
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if wanted.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']}, from conda-forge: {package['license']}\n")
            if (texts := Path(package["extracted_package_dir"]) / "info/licenses").exists():
                shutil.copytree(texts, folder / package["name"])
    runtime = max(environment.glob("lib/python3.*/site-packages/onnxruntime/capi/libonnxruntime.so.*"))
    lines.append(f"onnxruntime {runtime.name.removeprefix('libonnxruntime.so.')}, from its makers' wheel: MIT\n")
    (folder / "onnxruntime").mkdir()
    for name in ["LICENSE", "ThirdPartyNotices.txt"]:
        shutil.copy(runtime.parents[1] / name, folder / "onnxruntime")
    (folder / "BUNDLED.txt").write_text("".join(lines))


def bundle(wheel: Path, environment: Path, destination: Path) -> Path:
    """Write the self-contained wheel in `destination`, tagged with the glibc that it needs."""
    run(sys.executable, "-m", "wheel", "unpack", wheel, "--dest", wheel.parent)
    [info] = wheel.parent.glob("*/*.dist-info")
    package = info.parent / "equigraph"
    binaries = [file for file in package.iterdir() if file.is_file() and is_elf(file)]
    if package / "libequigraph_cuda.so" not in binaries:
        print("This wheel has no cuda target: the build found no CUDA Toolkit with cuDNN 9.", file=sys.stderr)

    libraries = find_libraries(binaries, environment)
    (package / "lib").mkdir()
    copies = [package / "lib" / private_name(name) for name in libraries]
    for source, copy in zip(libraries.values(), copies, strict=True):
        run("strip", "--strip-unneeded", "-o", copy, source)
        run("patchelf", "--set-soname", copy.name, copy)

    used = symbols(binaries + copies, "--undefined-only")
    if recent := sorted(name for name, version in used if re.match(r"GCC_([89]|\d\d)", version)):
        sys.exit(f"The wheel needs {', '.join(recent)}, which manylinux's libgcc does not have.")
    of_system = {name for name, version in used if version.startswith(("GLIBC_", "GCC_"))}
    ours = {name for name, _ in symbols(copies, "--defined-only")} - of_system
    renames = wheel.parent / "renames"
    renames.write_text("".join(f"{name} {PREFIX}{name}\n" for name in sorted(ours)))
    for copy in copies:
        make_private(copy, renames, ["$ORIGIN"])
    for binary in binaries:
        make_private(binary, renames, search_path_of(binary, environment))

    copy_licenses([*libraries.values()], environment, info / "licenses")
    glibc = max(OLDEST_GLIBC, *(int(version.split(".")[1]) for _, version in used if version.startswith("GLIBC_2")))
    tags = info / "WHEEL"
    tags.write_text(re.sub(r"-linux_\w+", f"-manylinux_2_{glibc}_{platform.machine()}", tags.read_text()))
    wheel.unlink()
    run(sys.executable, "-m", "wheel", "pack", info.parent, "--dest-dir", wheel.parent)
    [packed] = wheel.parent.glob("*.whl")
    return Path(shutil.move(packed, destination / packed.name))
