"""--provider: on the CPU provider in the ordinary suite, and on OpenVINO and WebGPU in the slow one."""

import json
import subprocess
from pathlib import Path

import inert_cuda
import judge
import onnx
import pytest
from conftest import BUILD, PROGRAM, ROOT
from test_accuracy import normal, operators, save
from test_faults import workers_of
from wheels import installed, runtime_of

EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
FLAGS = ("--threads", 1, "--time-budget", 4, "--no-report", "--json", "r.json")
DOUBLE = PROGRAM.with_name("libequigraph_cuda_double.so")


def report_in(folder):
    return json.loads((folder / "r.json").read_text())


def assert_does_the_whole_job(equigraph, folder, name, *flags, **environment):
    equigraph("optimize", EXAMPLE, "out.onnx", *flags, *FLAGS, **environment)
    report = report_in(folder)
    assert (report["target"], report["executor"]) == ("provider", f"ONNX Runtime's {name} provider")
    assert report["search"]["moves_priced"] > 0
    assert None not in (report["speedup"], report["max_error"])
    assert judge.fault(EXAMPLE, folder / "out.onnx") == ""
    assert name in equigraph("bench", EXAMPLE, "out.onnx", *flags, "--time-budget", 0.1, **environment).stdout
    assert name in equigraph("compare", EXAMPLE, "out.onnx", *flags, **environment).stderr
    return report


@pytest.mark.parametrize("spelling", ["cpu", "CPUExecutionProvider"])
def test_a_provider_prices_races_and_checks(equigraph, tmp_path, spelling):
    report = assert_does_the_whole_job(equigraph, tmp_path, "CPU", "--provider", spelling)
    assert report["original"]["nodes_on_cpu"] == 0
    assert "BatchNormalization" not in operators(tmp_path / "out.onnx")


@pytest.mark.parametrize("command", ["optimize", "bench", "compare"])
def test_a_provider_that_the_runtime_lacks_exits_3_with_the_remedy(equigraph, tmp_path, command):
    model = save(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Relu(x) }")
    error = equigraph(command, model, "--provider", "tensorrt", code=3).stderr
    assert all(word in error for word in ["'tensorrt' does not load", "cpu", "--ort-library", "--provider-library"])
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_plug_in_that_is_none_exits_3(equigraph):
    error = equigraph("optimize", EXAMPLE, "out", "--provider", "x", "--provider-library", EXAMPLE, code=3).stderr
    assert "small_cnn.onnx" in error


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--provider-option", "a=1"], "need --provider"),
        (["--provider", "cpu", "--provider-option", "fast"], "not a provider option"),
        (["--provider", "cpu", "--target", "static"], "takes no --provider"),
    ],
)
def test_bad_usage_is_named(equigraph, flags, cause):
    assert cause in equigraph("optimize", EXAMPLE, "out", *flags, code=2).stderr


@pytest.mark.parametrize(("command", "code"), [("optimize", 0), ("bench", 3), ("compare", 3)])
def test_a_runtime_that_is_too_old_for_the_file_is_called_that(equigraph, tmp_path, command, code):
    model = onnx.load(save(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Relu(x) }"))
    model.ir_version = 99
    onnx.save(model, tmp_path / "m.onnx")
    error = equigraph(command, "m.onnx", "--target", "cpu", code=code).stderr
    assert "too old" in error
    assert "--ort-library" in error


@pytest.mark.slow
class TestOpenVino:
    @pytest.fixture
    def flags(self):
        library = runtime_of("onnxruntime-openvino==1.24.1")
        return "--ort-library", library, "--provider", "openvino", "--provider-option", "device_type=CPU"

    def test_the_whole_job(self, equigraph, tmp_path, flags):
        report = assert_does_the_whole_job(equigraph, tmp_path, "OpenVINO", *flags)
        assert "device_type=CPU" in report["settings"]

    def test_nodes_left_to_the_cpu_are_counted(self, equigraph, tmp_path, flags):
        graph = "(float[4,4] x) => (float y) { p = MatMul(x, w)  r = Relu(p)  y = Det(r) }"
        equigraph("optimize", save(tmp_path / "m.onnx", graph, w=normal(4, 4)), *flags, *FLAGS)
        assert report_in(tmp_path)["original"]["nodes_on_cpu"] >= 1

    def test_a_bad_option_exits_3(self, equigraph, flags):
        error = equigraph("optimize", EXAMPLE, "out", *flags[:-1], "device_type=ABACUS", code=3).stderr
        assert "ABACUS" in error


@pytest.mark.slow
def test_the_whole_job_on_the_webgpu_plug_in(equigraph, tmp_path):
    """Its tensors are in the memory of a device, which here is Mesa's software one."""
    vulkan = BUILD / "providers" / "vulkan"
    script = f'source scripts/environment.sh; ensure_environment "{vulkan}" tests/vulkan-environment.yml'
    subprocess.run(["bash", "-euc", script], cwd=ROOT, check=True)
    environment = {
        "LD_LIBRARY_PATH": str(vulkan / "lib"),
        "VK_ICD_FILENAMES": str(next(vulkan.glob("share/vulkan/icd.d/*.json"))),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
    library = installed("onnxruntime-ep-webgpu==0.4.0", "*/libonnxruntime_providers_webgpu.so")
    flags = "--provider", "webgpu", "--provider-library", library
    assert_does_the_whole_job(equigraph, tmp_path, "WebGpu", *flags, **environment)


@pytest.mark.slow
class TestAGpuBuildWithoutAGpu:
    @pytest.fixture
    def flags(self, monkeypatch):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        return "--ort-library", runtime_of(inert_cuda.RUNTIME)

    def test_its_provider_exits_3(self, equigraph, flags):
        error = equigraph("optimize", EXAMPLE, "out", *flags, "--provider", "cuda", code=3).stderr
        assert "'cuda' does not load" in error

    @pytest.mark.skipif(not DOUBLE.exists(), reason="the double is built only where there is a CUDA Toolkit")
    def test_the_cuda_target_races_on_our_executor_and_says_why(self, equigraph, tmp_path, flags):
        double = {"EQUIGRAPH_CUDA_PLUGIN": str(DOUBLE)}
        error = equigraph("optimize", EXAMPLE, "out", *flags, "--target", "cuda", *FLAGS, **double).stderr
        assert "not on the CUDA provider: the provider 'cuda' does not load" in error
        assert report_in(tmp_path)["executor"] == "Equigraph's CUDA executor"
        assert report_in(tmp_path)["speedup"] is not None

    def test_the_cpu_target_keeps_its_memory_cap(self, tmp_path, flags):
        command = [PROGRAM, "optimize", EXAMPLE, "out", *flags, "--target", "cpu", "--cache", "times"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            assert "Cleaned" in process.stderr.readline()
            limits = [Path(f"/proc/{worker}/limits").read_text() for worker in workers_of(process)]
            process.terminate()
        assert [text.split("Max data size")[1].split()[0].isdigit() for text in limits] == [True]
