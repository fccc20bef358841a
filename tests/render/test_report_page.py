"""The HTML page, used as a person would in a real browser."""

import numpy as np
import onnx
import pytest
import tricky_models
from browser import Browser
from chain import chain
from test_accuracy import normal, save
from test_folders import write_model
from test_max_error import given, network
from tiny import Graph, typed

pytestmark = pytest.mark.slow

LEFT, RIGHT = ".pane:nth-child(1)", ".pane:nth-child(2)"


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    yield chromium
    assert chromium.console() == []


@pytest.fixture
def optimized(equigraph, page, tmp_path):
    def load(model, *flags):
        onnx.save(model, tmp_path / "model.onnx")
        equigraph("optimize", "model.onnx", "--report", "report.html", *flags)
        page.open(tmp_path / "report.html")

    return load


@pytest.fixture
def tricky(equigraph, page, tmp_path):
    def load(name):
        next(case for case in tricky_models.case.cases if case.build.__name__ == name).write(tmp_path)
        equigraph("render", f"{name}.onnx", "-o", "page.html", "--highlight", "Add")
        page.open(tmp_path / "page.html")

    return load


def parallel_convs():
    g = Graph()
    x = g.input(1, 32, 32, 32)
    x = g.op("Add", *(g.op("Conv", x, g.weight(32, 32, 3, 3), pads=[1] * 4) for _ in range(2)))
    return g.model([typed(g.op("Relu", x, name="last"), np.float32, [1, 32, 32, 32])])


def test_a_timed_report_shows_the_verdict_the_chart_and_heat(optimized, page):
    optimized(parallel_convs(), "--target", "cpu", "--threads", 1, "--time-budget", 3)
    (verdict,) = page.texts("#verdict")
    for words in ("95% interval", "Latency", "Largest error", "Target cpu", "ONNX Runtime"):
        assert words in verdict
    assert "Conv" in page.texts("#chart th")
    assert len(page.texts(f"{LEFT} .node .time")) >= 2
    assert "1×32×32×32" in page.texts(f"{LEFT} .shape")  # noqa: RUF001
    fill = "return getComputedStyle(arguments[0].querySelector('.face')).fill"
    plain = page.run(fill, page.find(".node", "Conv"))
    page.click("#heat")
    assert page.run(fill, page.find(".node", "Conv")) != plain


def test_an_untimed_report_shows_no_time(optimized, page):
    optimized(parallel_convs(), "--target", "static")
    assert "Not timed" in page.texts("h1")[0]
    assert "Nodes by operator" in page.texts("#chart h2")[0]
    assert page.texts(".time, .saved") == []


def test_a_rewrite_shows_its_region_in_both_panes(optimized, page):
    optimized(parallel_convs(), "--target", "static")
    page.click("#overview")
    assert page.texts(".region") == []
    page.click(".rewrite", "2 Conv, Add → Conv")
    assert page.texts(f"{LEFT} .region .title") == ["− Conv", "− Conv", "− Add"]  # noqa: RUF001
    assert page.texts(f"{RIGHT} .region .title") == ["+ Conv"]


def test_a_site_that_is_spread_out_is_shown_as_an_excerpt(optimized, page):
    g = Graph()
    y = g.input(1, 4)
    weight = g.weight(4, 4)
    for _ in range(4):
        y = g.op("Add", y, g.op("MatMul", g.input(1, 4), weight))
        for op in ["Sin", "Cos", "Erf"] * 5:
            y = g.op(op, y)
    optimized(g.model([typed(y, np.float32, [1, 4])]), "--target", "static-cuda")
    page.click(".rewrite", "4 MatMul")
    assert len(page.texts(f"{LEFT} .region")) == 4
    assert "Cos" not in page.texts(".node .title")
    page.click("#context")
    assert "Cos" in page.texts(".node .title")


def test_selection_pan_and_zoom_are_linked(optimized, page):
    optimized(parallel_convs(), "--target", "static")
    page.click(f"{RIGHT} .node", "Conv")
    assert "pads[1,1,1,1]" in page.texts("#details tr")
    page.click(f"{LEFT} .node", "last")
    assert page.texts(".selected .title") == ["Relu", "Relu"]
    before = page.box(f"{RIGHT} .selected")
    page.click(f"{LEFT} .node", "last", drag=(30, 50))
    moved = page.box(f"{RIGHT} .selected")
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((30, 50), abs=1)
    page.click("#zoom-in")
    assert page.box(f"{LEFT} .selected")["width"] == pytest.approx(page.box(f"{RIGHT} .selected")["width"], abs=1)
    assert page.box(f"{RIGHT} .selected")["width"] > 1.2 * before["width"]


def test_a_large_model_opens_folded_and_search_reaches_inside(optimized, page):
    model = chain(182)
    optimized(model, "--target", "static")
    assert len(page.texts(".node")) < 100
    page.click("#overview")
    assert page.texts(".node.removed") == []
    page.click(f"{LEFT} .folded", "repeated block")
    assert page.texts(f"{LEFT} .node.removed") != []
    assert any("in_1" in text for text in page.texts(f"{RIGHT} .stub"))
    page.click(f"{RIGHT} .band-label", "repeated block")
    assert page.texts(".band-label") == []

    name = model.graph.node[100 * 11 + 9].name
    page.type("#search", name.lower())
    page.click(".result", name)
    assert page.texts("#details > code") == [name]
    node, pane = page.box(f"{LEFT} .selected"), page.box(f"{LEFT} svg")
    assert pane["top"] < node["top"] < node["bottom"] < pane["bottom"]


def test_names_stay_text(tricky, page):
    tricky("awkward_names")
    page.type("#search", "<script>")
    assert page.texts(".result .muted") == ["<script>x</script>", "🙂", "<script>выход</script>"]
    page.click(".node", "Add")
    assert page.texts("#details code") == ["two\\nlines", "a<b>&amp;", "it's\\{0}%s", "</td>"]
    assert len(page.texts("script")) == 2
    assert page.run("return getComputedStyle(document.querySelector('.selected .face')).fill") == "rgb(143, 211, 255)"


def test_a_subgraph_folds_and_opens(tricky, page):
    tricky("loop_reads_outer_scope")
    page.click(".band-label", "body of")
    assert "Tanh" not in page.texts(".node .title")
    page.click(".folded", "body of")
    assert "Tanh" in page.texts(".node .title")


def test_a_rewrite_in_a_branch_is_shown_there_with_its_sentence(equigraph, page, tmp_path):
    branch = "g () => (float[8,64] r) { a = MatMul(x, v)  b = MatMul(x, w)  r = Add(a, b) }"
    graph = "(float[8,64] x, bool s) => (float[8,64] y) "
    graph += f"{{ y = If<then_branch = {branch}, else_branch = e () => (float[8,64] n) {{ n = Neg(x) }}>(s) }}"
    equigraph(
        "optimize", save(tmp_path / "m.onnx", graph, v=normal(64, 64), w=normal(64, 64, seed=1)), "--target", "static"
    )
    page.open(tmp_path / "m.optimized.html")
    page.click(".rewrite", "factor-matmul")
    assert page.texts(f"{LEFT} .region .title") == ["− MatMul", "− MatMul", "− Add"]  # noqa: RUF001
    assert page.texts(".current .sentence")[0].endswith(".")


def test_sizes_and_remaining_time_are_shown(optimized, page, tmp_path):
    optimized(
        onnx.load(network(tmp_path)), "--target", "cpu", "--threads", 1, "--time-budget", 3, "--axes", "n=32..128"
    )
    assert page.texts("#sizes .end") == ["32×1024", "64×1024", "128×1024"]  # noqa: RUF001
    assert "bound by" in page.texts(".reason tr")[0]


def test_lowered_layers_are_tagged(optimized, page, tmp_path):
    given(tmp_path, 1)
    optimized(onnx.load(network(tmp_path)), "--target", "static-cuda", "--inputs", "in", "--max-error", 0.01)
    page.click("#overview")
    assert page.texts(f"{LEFT} .precision") == []
    assert set(page.texts(f"{RIGHT} .precision text")) == {"float16"}
    assert "3 of 3 layers are lowered" in page.texts(".reason p")[0]


def test_a_folders_page_holds_that_of_each_model(equigraph, page, tmp_path):
    for name in "a.onnx", "<b>&.onnx":
        write_model(tmp_path / "in" / name)
    equigraph("optimize", "in", "-o", "out", "--target", "static")
    page.open(tmp_path / "out.html")
    assert page.texts("tbody th") == ["<b>&.onnx", "a.onnx"]
    page.click("tbody .link", "a.onnx")
    page.call("/frame", {"id": 0})
    assert "a.onnx → a.onnx" in page.texts(".files")[0]
