"""`./optimize` in a fresh clone, on boxes that a stand-in for nvidia-smi imitates. No GPU takes part."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT
from linking import providers_libraries

BANNER = "| NVIDIA-SMI 535.104.05             Driver Version: 535.104.05   CUDA Version: {}     |"
OURS = ("EQUIGRAPH", "CCACHE_BASEDIR", "CONDA_OVERRIDE_CUDA", "CUDA", "CUDNN", "PYTHON", "LD_")
OUTSIDE = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}

# Each of these logs its call, and fails if the call matches $FAIL.
LOGGED = (
    'echo "${0##*/} $*" >>"$BOX/calls"; [[ -z $FAIL || "${0##*/} $*" != *$FAIL* ]] || { echo "no luck" >&2; exit 1; }\n'
)
TOOLS = {
    "micromamba": """prefix=$4; mkdir -p "$prefix"/{bin,conda-meta,lib/python3.11/site-packages}
        ln -sf "$BOX/tools/python" "$prefix/bin/python" """,
    "python": """[[ $* =~ --target\\ (.*)\\ .*==(.*) ]] || exit 0; capi=${BASH_REMATCH[1]}/onnxruntime/capi
        mkdir -p "$capi"; touch "$capi/libonnxruntime.so.${BASH_REMATCH[2]}" """,
    "cmake": 'echo "toolkit $CUDAToolkit_ROOT" >>"$BOX/calls"; sleep 0.02; touch "$5/build.ninja"',
    "ninja": 'mkdir -p "$2/bin"; ln -sf /bin/echo "$2/bin/equigraph"',
}


class Box:
    """A copy of the checkout, and a folder of programs that comes first on the PATH."""

    def __init__(self, folder, clone, variables):
        self.folder, self.clone = folder, clone
        self.variables = variables | {"PATH": f"{folder}/tools:{variables['PATH']}", "BOX": str(folder)}
        (folder / "tools").mkdir()

    def tool(self, name, script):
        (self.folder / "tools" / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.folder / "tools" / name).chmod(0o755)

    def driver(self, version):
        self.tool("nvidia-smi", f"echo '{BANNER.format(version)}'")

    def run(self, *command, code=0, **variables):
        result = subprocess.run(
            command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result


class PretendBox(Box):
    def optimize(self, **variables):
        """What it said, and the calls that it made."""
        (self.folder / "calls").write_text("")
        result = self.run(self.clone / "optimize", "model.onnx", **variables)
        assert result.stdout == "optimize model.onnx\n"
        return result.stderr, (self.folder / "calls").read_text()

    def python_takes_the_gpu_build(self):
        return (self.clone / ".env/lib/python3.11/site-packages/gpu_runtime.pth").exists()


@pytest.fixture
def box(tmp_path):
    box = PretendBox(tmp_path, tmp_path / "a clone", {"PATH": os.defpath})
    for folder in ["scripts", "cuda"]:
        shutil.copytree(ROOT / folder, box.clone / folder)
    for file in ["optimize", "environment.yml"]:
        shutil.copy(ROOT / file, box.clone)
    for name, script in TOOLS.items():
        box.tool(name, LOGGED + script)
    return box


@pytest.mark.parametrize(
    ("report", "override", "toolkit", "runtime"),
    [
        (BANNER.format("12.0"), None, "12.8", "1.26.0"),
        (BANNER.format("12.9"), None, "12.8", "1.26.0"),
        (BANNER.format("13.0"), None, "13.0", "1.32.0"),
        (BANNER.format("14.1"), None, "13.0", "1.32.0"),
        ("Driver Version      : 580.65.06\nCUDA Version        : 13.0", None, "13.0", "1.32.0"),
        ("GPU 0: NVIDIA A100", "12.4", "12.8", "1.26.0"),
        (BANNER.format("13.0"), "12", "12.8", "1.26.0"),
    ],
)
def test_the_driver_chooses_the_toolkit_and_the_runtime(box, report, override, toolkit, runtime):
    box.tool("nvidia-smi", f"echo '{report}'")
    _, calls = box.optimize(**({"CONDA_OVERRIDE_CUDA": override} if override else {}))
    folder = box.clone / f".env/cuda-{toolkit[:2]}"
    assert re.findall(r"cuda-version=(\S+)", calls) == [toolkit]
    assert f"toolkit {folder}/toolkit\n" in calls
    assert f"-DEQUIGRAPH_ORT_LIBRARY={folder}/runtime/onnxruntime/capi/libonnxruntime.so.{runtime}" in calls
    assert "equigraph_plugins" in calls
    assert box.python_takes_the_gpu_build()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"echo '{BANNER.format('11.8')}'", "its driver is for CUDA 11.8"),
        (f"echo '{BANNER.format('N/A')}'", "names no CUDA version"),
        ("echo 'Failed to initialize NVML'; exit 9", "Failed to initialize NVML"),
    ],
)
def test_a_driver_that_is_of_no_use_leaves_the_cpu(box, script, words):
    box.tool("nvidia-smi", script)
    said, calls = box.optimize()
    assert words in said
    assert "cuda-version" not in calls
    assert "onnxruntime-gpu" not in calls


def test_a_second_run_only_builds_and_another_driver_sets_up_again(box):
    box.driver("12.4")
    box.optimize()
    said, calls = box.optimize()
    assert (said, re.findall(r"(?m)^\w+", calls)) == ("", ["ninja"])
    box.driver("13.0")
    assert "libonnxruntime.so.1.32.0" in box.optimize()[1]
    _, calls = box.optimize(CONDA_OVERRIDE_CUDA="")
    assert "toolkit \n" in calls
    assert "ORT_LIBRARY" not in calls
    assert not box.python_takes_the_gpu_build()


@pytest.mark.parametrize(
    ("failing", "left_out", "kept"),
    [
        ("cuda-version", "the CUDA 12 toolkit", "libonnxruntime.so.1.26.0"),
        ("onnxruntime-gpu", "ONNX Runtime's CUDA provider", "cuda-12/toolkit\n"),
        ("equigraph_plugins", "the CUDA plugin", "libonnxruntime.so.1.26.0"),
    ],
)
def test_a_part_that_fails_is_named_left_out_and_tried_again(box, failing, left_out, kept):
    box.driver("12.4")
    said, calls = box.optimize(FAIL=failing)
    assert re.search(f"(?s)no luck.*Going on without {left_out}", said)
    assert kept in calls
    assert box.python_takes_the_gpu_build() == (failing != "onnxruntime-gpu")
    said, calls = box.optimize()
    assert failing in calls
    assert ("cmake" in calls) == (failing != "equigraph_plugins")
    assert "Going on" not in said


@pytest.mark.parametrize("failing", ["gxx", "onnxruntime==", "cmake --fresh", "ninja -C"])
def test_a_failure_of_the_rest_stops_it(box, failing):
    box.driver("12.4")
    result = box.run(box.clone / "optimize", "model.onnx", code=1, FAIL=failing)
    assert result.stdout == ""
    assert "Going on" not in result.stderr


@pytest.mark.slow
def test_the_real_package_manager_says_why_it_fails(tmp_path):
    (tmp_path / "clash.yml").write_text("dependencies:\n  - cuda-version=12.8\n  - cuda-version=13.0\n")
    script = 'source scripts/environment.sh; ensure_environment "$0/made" "$0/clash.yml"'
    result = subprocess.run(["bash", "-euc", script, tmp_path], cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "cuda-version" in result.stderr


@pytest.fixture(scope="module")
def clone():
    """Always in one place, because the objects in ccache hold the environment's path."""
    folder = BUILD / "clone"
    shutil.rmtree(folder, ignore_errors=True)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.parametrize(("driver", "runtime"), [("12.2", "1.26.0"), ("13.0", "1.32.0")])
def test_a_fresh_clone_runs_the_main_job(clone, tmp_path, driver, runtime):
    """Downloads about 3 GiB. The second box takes over the clone of the first, as after an update of the driver."""
    box = Box(tmp_path, clone, OUTSIDE)
    box.driver(driver)
    box.tool("nvcc", "echo 'unsupported GNU version' >&2; exit 1")  # The box's own toolkit.
    flags = ["--threads", "1", "--time-budget", "1", "--cache", "times", "--json", "report.json"]
    result = box.run(clone / "optimize", ROOT / "examples/small_cnn.onnx", "fast.onnx", *flags)
    assert "Going on without" not in result.stderr
    assert f"ONNX Runtime {runtime}" in json.loads((tmp_path / "report.json").read_text())["libraries"]
    box.run(clone / ".env/bin/python", ROOT / "bench/judge.py", "same", ROOT / "examples/small_cnn.onnx", "fast.onnx")

    script = "import onnxruntime as o; print(o.__version__, *o.get_available_providers())"
    printed = box.run(clone / ".env/bin/python", "-c", script, ORT_DISABLE_TELEMETRY="1").stdout.split()
    assert printed[0] == runtime
    assert "CUDAExecutionProvider" in printed

    ours = clone / f".env/cuda-{driver[:2]}"
    plugin = box.run("ldd", "-r", clone / "build/bin/libequigraph_cuda.so").stdout
    assert "undefined symbol" not in plugin
    of_plugin = [Path(path) for path in re.findall(r"libcu\S+ => (\S+)", plugin)]
    of_provider = providers_libraries(clone / "build/bin/equigraph-worker", ours / "runtime/onnxruntime")
    assert len(of_plugin) >= 2
    assert [path for path in of_plugin + of_provider if not path.resolve().is_relative_to(ours.resolve())] == []


@pytest.mark.slow
def test_a_toolkit_that_does_not_compile_leaves_the_rest(clone, tmp_path):
    box = Box(tmp_path, clone, OUTSIDE)
    box.driver("13.0")
    (clone / "build/build.ninja").unlink(missing_ok=True)
    command = [clone / "optimize", ROOT / "examples/small_cnn.onnx", "fast.onnx", "--target", "static"]
    said = " ".join(box.run(*command, CUDAFLAGS="-arch=sm_1").stderr.split())
    assert re.search("building without the CUDA plugin.*nvcc fatal", said)
    assert (tmp_path / "fast.onnx").exists()
    assert not (clone / "build/bin/libequigraph_cuda.so").exists()
