"""`equigraph render`, and the example of its API."""

import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import tricky_models
from chain import chain
from conftest import PROGRAM
from tiny import Graph, typed

FORMATS = ["html", "svg", "dot", "txt", "mlir"]
NAMES = ['say "hi"', "a<b>&amp;", "</script><!--", "back\\Nslash\\", "入力 выход 🙂", "{{data}} {0} %s"]


def svg_texts(file):
    return [element.text for element in ElementTree.parse(file).findall(".//{*}text")]


def page_data(file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', file.read_text())[1])


@pytest.fixture
def convs(tmp_path):
    g = Graph()
    x = g.op("Conv", g.input(1, 4, 8, 8), g.weight(4, 4, 3, 3), name="/stem/wide")
    x = g.op("Conv", g.op("Relu", x), g.const(np.full((4, 4, 1, 1), 0.123456, np.float32)), name="/head/narrow")
    onnx.save(g.model([typed(x, np.float32, [1, 4, 6, 6])]), tmp_path / "convs.onnx")
    return "convs.onnx"


@pytest.fixture
def awkward(tmp_path):
    g = Graph()
    x = g.input(2)
    for name in [*NAMES, "two\nlines", "stray @"]:
        x = g.op("Neg", x, name=name, out=name)
    (tmp_path / "awkward.onnx").write_bytes(
        g.model([typed(x, np.float32, [2])]).SerializeToString().replace(b"stray @", b"stray \xff")
    )
    return "awkward.onnx"


def test_names_stay_text(equigraph, awkward, tmp_path):
    for extension in FORMATS:
        equigraph("render", awkward, "-o", f"out.{extension}")
    shown = {*NAMES, "two\\nlines", "stray \\xff"}
    assert shown <= set(svg_texts(tmp_path / "out.svg"))
    assert shown <= {node["name"] for node in page_data(tmp_path / "out.html")["sides"][0]["nodes"]}
    assert shown <= {line.strip().split(" = ")[0] for line in (tmp_path / "out.txt").read_text().splitlines()}
    literals = re.findall(rb'onnx_node_name = "([^"]*)"', (tmp_path / "out.mlir").read_bytes())
    exact = [re.sub(rb"\\(..)", lambda match: bytes([int(match[1], 16)]), literal) for literal in literals]
    assert exact == [*(name.encode() for name in NAMES), b"two\nlines", b"stray \xff"]


@pytest.mark.parametrize("extension", FORMATS)
def test_weights_are_left_out(equigraph, convs, tmp_path, extension):
    equigraph("render", convs, convs, "-o", f"out.{extension}", PATH="")
    text = (tmp_path / f"out.{extension}").read_text()
    assert "/stem/wide" in text or "Conv(in_0" in text
    assert "23456" not in text


def test_two_models_are_a_diff(equigraph, convs, tmp_path):
    model = onnx.load(tmp_path / convs)
    model.graph.node[1].op_type = "Tanh"
    weight = model.graph.initializer[0]
    weight.raw_data = weight.raw_data[:-4] + bytes(4)
    onnx.save(model, tmp_path / "other.onnx")
    equigraph("render", convs, "other.onnx", "-o", "out.txt")
    lines = (tmp_path / "out.txt").read_text().splitlines()[2:]
    assert [line[0] for line in lines] == [" ", "~", "~", "-", "+", " ", " "]
    equigraph("render", convs, "other.onnx", "-o", "out.svg")
    assert {"- Relu", "+ Tanh", "~ Conv", "Conv"} <= set(svg_texts(tmp_path / "out.svg"))


@pytest.mark.parametrize(
    ("condition", "count"),
    [("Conv", 2), ("op=Conv kernel_shape=3,3", 1), ("name=/head/*", 1), ("group=1", 2), ("op=Gemm", 0)],
)
def test_highlight_flag(equigraph, convs, tmp_path, condition, count):
    result = equigraph("render", "--highlight", condition, convs, "-o", "out.svg")
    assert (tmp_path / "out.svg").read_text().count('fill="#8fd3ff"') == count
    assert ("no node matches" in result.stderr) == (count == 0)


def test_the_example_colours_3x3_convolutions(convs, tmp_path):
    subprocess.run([PROGRAM.parent / "highlight_convs", convs, "out.dot"], cwd=tmp_path, check=True)
    (line,) = [line for line in (tmp_path / "out.dot").read_text().splitlines() if "gold" in line]
    assert "/stem/wide" in line


def test_a_large_model_is_folded_with_stubs(equigraph, tmp_path):
    onnx.save(chain(200), tmp_path / "chain.onnx")
    equigraph("render", "chain.onnx", "-o", "out.svg")
    texts = svg_texts(tmp_path / "out.svg")
    assert "repeated block ×200" in texts  # noqa: RUF001
    assert texts.count("Tanh") == 1
    assert texts.count("in_1") > 2
    equigraph("render", "chain.onnx", "-o", "out.txt", "--max-nodes", 3000)
    assert (tmp_path / "out.txt").read_text().count("= Tanh(") == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.png"], "end the name in .html"),
        (["missing.onnx", "-o", "kept.txt"], "missing.onnx"),
        (["convs.onnx", "convs.onnx", "-o", "kept.txt"], "one model or two"),
        (["-o", "missing/out.txt"], "cannot write"),
        (["-o", "kept.txt", "--highlight", "op="], "should be like op=Conv"),
        (["-o", "kept.txt", "--max-nodes", "0"], "at least 1"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(equigraph, convs, tmp_path, arguments, message):
    (tmp_path / "kept.txt").write_text("kept")
    assert message in equigraph("render", convs, *arguments, code=2).stderr
    assert (tmp_path / "kept.txt").read_text() == "kept"


@pytest.mark.slow
def test_every_tricky_model_renders_and_mlir_opt_accepts_it(equigraph, awkward, tmp_path):
    tricky_models.case.write(tmp_path)
    models = sorted(tmp_path.glob("*.onnx"))
    assert awkward in [model.name for model in models]
    # Each is drawn against its unrelated neighbour too.
    for model, other in zip(models, models[1:] + models[:1], strict=True):
        for extension in FORMATS:
            equigraph("render", model, other, "-o", f"pair.{extension}")
        assert model.name in svg_texts(tmp_path / "pair.svg")
        equigraph("render", model, "-o", "one.mlir")
        for name in ("one.mlir", "pair.mlir"):
            command = ["mlir-opt-16", "--allow-unregistered-dialect", tmp_path / name]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            assert result.returncode == 0, f"{model.name}: {result.stderr}"
