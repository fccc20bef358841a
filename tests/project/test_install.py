"""Install with pip in new virtual environments outside the checkout, and use the result there.

This downloads PyPI's onnx, onnxruntime, torch and NVIDIA's libraries: about 6 GiB.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from linking import providers_libraries

pytestmark = pytest.mark.slow

MODEL = ROOT / "examples/small_cnn.onnx"
# Not the environment's, if there is another: users' Pythons have the system's libstdc++.
OUTSIDE = [
    folder for folder in os.get_exec_path() if not Path(folder).resolve().is_relative_to(Path(sys.prefix).resolve())
]
PYTHON = shutil.which("python{}.{}".format(*sys.version_info), path=":".join(OUTSIDE)) or sys.executable
MAIN_JOB = f"""
import equigraph, onnx
model = onnx.load({str(MODEL)!r})
result = equigraph.optimize(model, target="cpu", threads=1, time_budget=1)
onnx.checker.check_model(result.model, full_check=True)
assert len(result.model.graph.node) < len(model.graph.node) and equigraph.compare(model, result.model)
equigraph.render([model, result.model], "python.svg")
assert equigraph.verify_rules(only="merge-relus")[0].verdict == "proved"
try:
    equigraph.optimize("missing.onnx")
except equigraph.InputError:
    print(result.report["libraries"])
"""


class Venv:
    """A virtual environment, and a shell in which it is active and nothing of ours or of conda's is."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run([PYTHON, "-m", "venv", folder], check=True)
        unwanted = ("CONDA_PREFIX", "EQUIGRAPH", "CCACHE_BASEDIR", "PYTHON", "LD_")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        self.variables["PATH"] = f"{folder}/bin:{os.defpath}"

    def run(self, *command, **variables):
        result = subprocess.run(
            command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, *requirements, **variables):
        self.run("pip", "install", "--no-compile", *requirements, **variables)

    def package(self):
        [folder] = self.folder.glob("lib/python*/site-packages/equigraph")
        return folder

    def main_job(self):
        """Run it with the command and from Python, and return the runtime that both measured on."""
        quick = ["--target", "cpu", "--threads", "1", "--time-budget", "1", "--cache", "times", "--json", "report.json"]
        assert "fold-batch-norm" in self.run("equigraph", "optimize", MODEL, "fast.onnx", *quick)
        self.run("equigraph", "render", MODEL, "fast.onnx", "-o", "command.svg")
        runtime = self.run("python", "-c", MAIN_JOB, XDG_CACHE_HOME=str(self.folder)).strip()
        assert runtime == json.loads((self.folder / "report.json").read_text())["libraries"]
        assert all("<svg" in (self.folder / name).read_text() for name in ["command.svg", "python.svg"])
        return runtime

    def runtime(self):
        return "ONNX Runtime " + self.run("python", "-c", "import onnxruntime as o; print(o.__version__)").strip()


@pytest.fixture(scope="module")
def wheel():
    return subprocess.run([ROOT / "scripts/package"], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.fixture
def venv(tmp_path):
    yield Venv(tmp_path / "venv")
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def crowded(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    venv = Venv(folder / "venv")
    venv.install(f"{wheel}[cuda]", "onnxruntime", "torch", "onnxscript")
    yield venv
    shutil.rmtree(folder)


def test_a_plain_install_runs_the_main_job_with_nothing_of_the_build(wheel, venv):
    venv.install(wheel)
    assert venv.main_job().startswith("ONNX Runtime 1.")
    for binary in [*venv.package().rglob("*.so*"), venv.package() / "equigraph", venv.package() / "equigraph-worker"]:
        assert str(Path(sys.prefix).resolve()) not in venv.run("ldd", binary)


def test_the_wheel_has_the_licenses_of_what_it_holds(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    for text in ["onnxruntime/LICENSE", "onnxruntime/ThirdPartyNotices.txt", "libonnx/LICENSE"]:
        assert any(name.endswith(f"/licenses/{text}") for name in names)
    assert not any("double" in name for name in names)


def test_the_wheel_has_its_tag_by_right_and_its_types(wheel, venv):
    venv.install(wheel, "auditwheel", "patchelf", "mypy")
    tag = re.search(r"manylinux_2_28_\w+", wheel)[0]
    venv.run("auditwheel", "repair", wheel, "--plat", tag, "--exclude", "libcudnn*", "--exclude", "libcublas*")
    assert not any(
        "equigraph.libs" in venv.run("python", "-m", "zipfile", "-l", file) for file in venv.folder.glob("wheelhouse/*")
    )
    (venv.folder / "use.py").write_text(
        "import equigraph\nreveal_type(equigraph.compare('a', per_node=True).max_error)\n"
    )
    assert re.search(r'"(builtins\.)?float"', venv.run("mypy", "--strict", "use.py"))


def test_a_users_onnxruntime_gpu_is_kept_and_used(wheel, venv):
    venv.install("onnxruntime-gpu")
    venv.install(wheel)
    assert "CUDAExecutionProvider" in venv.run(
        "python", "-c", "import onnxruntime as o; print(o.get_available_providers())"
    )
    assert venv.main_job() == venv.runtime()


@pytest.mark.parametrize("release", ["1.26.*", "1.32.*"], ids=["CUDA 12", "CUDA 13"])
def test_the_cuda_provider_finds_the_wheels_that_onnxruntime_gpu_brings(wheel, venv, release):
    venv.install(wheel, f"onnxruntime-gpu[cuda,cudnn]=={release}")
    libraries = providers_libraries(venv.package() / "equigraph-worker", venv.package().with_name("onnxruntime"))
    assert [path for path in libraries if not path.is_relative_to(venv.folder)] == []
    assert venv.main_job() == venv.runtime()


def test_the_oldest_onnx_and_onnxruntime_work(wheel, venv):
    """The headers that the worker is built with offer calls that this runtime does not have."""
    venv.install(wheel, "onnx==1.16.*", "onnxruntime==1.19.2")
    assert venv.main_job() == venv.runtime()


def test_a_users_onnxruntime_is_used(crowded):
    assert crowded.main_job() == crowded.runtime()


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["equigraph._core", "onnx", "onnxruntime", "torch"])), ids=",".join
)
def test_any_import_order_works(crowded, order):
    use_all = """
import equigraph
text = '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { t = Neg(x)  y = Neg(t) }'
model = onnx.parser.parse_model(text)
model = equigraph.optimize(model, target="static", no_report=True).model
onnx.checker.check_model(model, full_check=True)
print(onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": (torch.ones(2) * 3).numpy()})[0])
"""
    assert crowded.run("python", "-c", f"import {', '.join(order)}" + use_all) == "[3. 3.]\n"


def test_the_plugin_finds_nvidias_wheels(crowded):
    plugin = crowded.package() / "libequigraph_cuda.so"
    if not plugin.exists():
        pytest.skip("the wheel was built without a CUDA Toolkit")
    loaded = crowded.run(
        "python", "-c", f"import ctypes; ctypes.CDLL('{plugin}'); print(open('/proc/self/maps').read())"
    )
    libraries = {Path(path) for path in re.findall(r"/\S*/libcu(?:dnn|blasLt)\.so\S*", loaded)}
    assert len(libraries) == 2
    assert all(path.is_relative_to(crowded.folder) for path in libraries)


def test_the_worker_finds_what_the_cuda_provider_needs(crowded):
    worker = crowded.package() / "equigraph-worker"
    folders = subprocess.check_output(["patchelf", "--print-rpath", worker], text=True).strip().split(":")
    folders = [Path(folder.replace("$ORIGIN", str(worker.parent))) for folder in folders if "$ORIGIN" in folder]
    for library in ["cudart.so.13", "cublas.so.13", "curand.so.10", "cufft.so.12", "nvrtc.so.13", "cudnn.so.9"]:
        assert any((folder / f"lib{library}").exists() for folder in folders), library


def test_the_pytorch_example(crowded):
    printed = crowded.run("python", ROOT / "examples/from_pytorch.py", XDG_CACHE_HOME=str(crowded.folder))
    assert "ONNX Runtime and PyTorch agree." in printed


def test_pip_builds_the_last_commit_from_git(venv, tmp_path):
    (tmp_path / "tools").mkdir()
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
    (tmp_path / "tools" / Path(conda).name).symlink_to(conda)
    venv.install(f"git+{ROOT.as_uri()}", PATH=f"{venv.variables['PATH']}:{tmp_path}/tools")
    assert venv.main_job().startswith("ONNX Runtime 1.")
