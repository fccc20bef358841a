"""An optimized folder loads in the libraries that loaded the original, and gives the same answers.

This installs PyTorch and downloads three small pretrained models.
"""

import os
import subprocess

import pytest
from benchmark import python_of
from conftest import ROOT

pytestmark = pytest.mark.slow

SPEECH = """
import deployed, numpy
numpy.save("speech.npy", deployed.speech())
"""
EMBED = """
import numpy, sentence_transformers
first, second = (
    sentence_transformers.SentenceTransformer(folder, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"})
    .encode(["A short one", "And one that is a good deal longer than that"]) for folder in FOLDERS
)
numpy.testing.assert_allclose(first, second, atol=1e-5)
"""
GENERATE = """
import onnxruntime_genai as genai
def tokens(folder):
    model = genai.Model(folder)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=20, do_sample=False)
    generator = genai.Generator(model, settings)
    generator.append_tokens(genai.Tokenizer(model).encode("The harbour opens at"))
    while not generator.is_done():
        generator.generate_next_token()
    return list(generator.get_sequence(0))
assert len(tokens("in")) > 8 and tokens("in") == tokens("out")
"""


@pytest.fixture
def python(tmp_path):
    program = python_of(".env-libraries", ROOT / "tests/driver/libraries-environment.yml")
    variables = {"PYTHONPATH": f"{tmp_path}/packages:{ROOT}/bench/models", "SECONDS_EACH": "10"}
    variables["LD_PRELOAD"] = str(program.parents[1] / "lib/libstdc++.so.6")  # A wheel would load the system's first.

    def call(*arguments):
        result = subprocess.run(
            [program, *arguments], cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return call


def test_whisper_transcribes_the_same_through_optimum(python, tmp_path):
    subprocess.run([ROOT / "scripts/package"], check=True)  # Only the wheel's libraries keep clear of PyTorch's.
    python("-m", "pip", "install", "--no-deps", "--target", "packages", *(ROOT / "dist").glob("*cp311*.whl"))
    python("-m", "optimum.commands.optimum_cli", "export", "onnx", "-m", "openai/whisper-tiny", "whisper")
    python("-c", SPEECH)
    printed = python(ROOT / "examples/faster_pipeline.py", "whisper", "speech.npy")
    assert "The tokens are the same" in printed
    assert "quick brown" in printed
    assert "copied as it is" not in printed
    assert {path.name for path in (tmp_path / "feeds").iterdir()} == {"encoder_model", "decoder_model_merged"}


def test_a_cached_snapshot_embeds_the_same_in_sentence_transformers(python, equigraph):
    wanted = '["*.json", "*.txt", "onnx/model.onnx"]'
    fetch = f"print(hub.snapshot_download('Xenova/all-MiniLM-L6-v2', allow_patterns={wanted}))"
    snapshot = python("-c", "import huggingface_hub as hub;" + fetch).strip()
    equigraph("optimize", snapshot, "-o", "out", "--time-budget", 10)
    python("-c", f"FOLDERS = {snapshot!r}, 'out'" + EMBED)


def test_a_decoder_generates_the_same_in_onnxruntime_genai(python, equigraph, tmp_path):
    builder = "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"
    python(*builder, "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", "in")
    equigraph("optimize", "in", "-o", "out", "--time-budget", 10)
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(tmp_path / "in"))
    python("-c", GENERATE)
