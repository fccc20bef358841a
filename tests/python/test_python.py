"""The Python API, against the build's own package."""

import html
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import equigraph as eq
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import BUILD, PROGRAM, ROOT
from equigraph import _core, _options, _scratch
from onnx import parser

EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
QUICK = {"target": "static", "portable": True, "no_report": True}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test has an empty working folder, and must leave no temporary file."""
    for name in ["work", "temporary"]:
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    yield
    assert os.listdir(tmp_path / "temporary") == []


def model_of(body):
    return parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g (float[n, 4] x) => (float[n, 4] y) {{ {body} }}'
    )


RELU = model_of("t = Relu(x)  y = Relu(t)")
ABS = model_of("t = Abs(x)  y = Relu(t)")


def python(code, *arguments, **environment):
    variables = os.environ | {"PYTHONPATH": str(BUILD / "python")} | environment
    return subprocess.run(
        [sys.executable, code, *arguments], env=variables, capture_output=True, text=True, check=False
    )


def test_the_users_files_are_kept_once_and_results_are_replaced():
    names = ["out.onnx", "out.html", "out.json", "out.txt"]
    for name in names:
        Path(name).write_text("mine")
    options = {"target": "static", "json": "out.json", "progress": None}
    assert [len(eq.optimize(model, "out.onnx", **options).report["warnings"]) for model in (RELU, ABS)] == [3, 0]
    with pytest.warns(UserWarning, match=r"out\.txt\.bak"):
        eq.render(RELU, "out.txt")
    eq.render(ABS, "out.txt")
    assert {file.name: file.read_text() for file in Path().glob("*.bak")} == {f"{name}.bak": "mine" for name in names}


def test_a_model_in_memory_is_left_alone_and_nothing_is_written():
    model = onnx.load(EXAMPLE)
    result = eq.optimize(model, **QUICK)
    assert model == onnx.load(EXAMPLE)
    assert os.listdir() == []
    assert "BatchNormalization" not in [node.op_type for node in result.model.graph.node]
    feed = {"image": np.random.default_rng(0).standard_normal((1, 3, 96, 96), np.float32)}
    before, after = (onnxruntime.InferenceSession(m.SerializeToString()).run(None, feed) for m in (model, result.model))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_python_and_the_command_give_the_same(equigraph, tmp_path):
    printed = equigraph("optimize", EXAMPLE, "out.onnx", "--target", "static", "--json", "out.json").stdout
    result = eq.optimize(EXAMPLE, "out.onnx", target="static", json="out.json")
    assert sorted(os.listdir()) == ["out.html", "out.json", "out.onnx"]
    assert result.model == onnx.load("out.onnx") == onnx.load(tmp_path / "out.onnx")
    assert result.report["rewrites"] == json.loads((tmp_path / "out.json").read_text())["rewrites"]
    assert result.report == json.loads((tmp_path / "work/out.json").read_text())
    assert printed.startswith(str(result))


@pytest.mark.parametrize(
    ("command", "function", "keywords", "struct", "others"),
    [
        ("optimize", eq.optimize, _options.OptimizeOptions, _core.OptimizeOptions, {"output"}),
        ("bench", eq.bench, _options.BenchOptions, _core.BenchOptions, set()),
        ("compare", eq.compare, _options.CompareOptions, _core.CompareOptions, set()),
        ("render", eq.render, _options.RenderOptions, _core.RenderOptions, {"output", "highlight"}),
        ("rules verify", eq.verify_rules, _options.VerifyOptions, _core.VerifyOptions, set()),
    ],
)
def test_the_options_are_the_flags(command, function, keywords, struct, others):
    text = subprocess.run([PROGRAM, *command.split(), "--help"], capture_output=True, text=True, check=True).stdout
    text = text.replace("--provider-option", "--provider-options")
    flags = {flag.replace("-", "_") for flag in re.findall(r"(?m)^ {1,10}(?:-\w, +)?--([\w-]+)", text)}
    typed = set(keywords.__annotations__) - {"progress"}
    assert typed == flags - others - {"help"}
    assert typed - {"no_report"} == {name for name in dir(struct) if not name.startswith("_")}
    assert typed <= set(re.findall(r"\w+", function.__doc__))


def test_weights_too_large_for_one_file_go_through(monkeypatch):
    monkeypatch.setattr(_scratch, "LARGE_WEIGHTS", 1000)
    model = onnx.load(EXAMPLE)
    result = eq.optimize(model, **QUICK)
    assert model == onnx.load(EXAMPLE)
    assert eq.compare(EXAMPLE, result.model)


def test_external_data_is_read_from_a_path_and_refused_when_it_was_not_loaded():
    onnx.save(onnx.load(EXAMPLE), "model.onnx", save_as_external_data=True, location="weights")
    assert eq.compare(EXAMPLE, eq.optimize("model.onnx", **QUICK).model)
    with pytest.raises(eq.InputError, match="pass the model's path"):
        eq.optimize(onnx.load("model.onnx", load_external_data=False))


@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, lambda a: a[::-1, ::-1], lambda a: a.astype(">f4"), memoryview]
)
def test_arrays_are_the_inputs(layout):
    positive = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert eq.compare(RELU, ABS, inputs={"x": layout(positive)})
    assert eq.compare(RELU, ABS, inputs={"x": layout(-positive)}).max_error == 7


def test_each_feed_of_a_list_is_run():
    positive = {"x": np.ones((2, 4), np.float32)}
    assert eq.compare(RELU, ABS, inputs=[positive, {"x": 2 * positive["x"]}]).input_sets == 2
    assert not eq.compare(RELU, ABS, inputs=[positive, {"x": -positive["x"]}])


@pytest.mark.parametrize("dtype", [str, object, "T"])
def test_an_input_may_hold_strings_and_have_any_name(dtype):
    def is_equal_to(word):
        graph = 'g (string[2] file) => (bool[2] y) <string[1] word = {"%s"}> { y = Equal(file, word) }'
        return parser.parse_model('<ir_version: 9, opset_import: ["" : 19]>' + graph % word)

    for words, same in [(["Oslo", "Lima"], True), (["Oslo", "Malmö"], False)]:
        inputs = {"file": np.array(words, dtype)}
        assert eq.compare(is_equal_to("Malmö"), is_equal_to("Pune"), inputs=inputs).same == same


@pytest.mark.parametrize(
    "workloads",
    [
        {"axes": [{"n": 2}, {"n": 5}]},
        {"input_shapes": [{"x": [2, 4]}, {"x": [5, 4]}]},
        {"inputs": [{"x": np.ones((rows, 4), np.float32)} for rows in (2, 5)]},
    ],
)
def test_the_report_has_each_workload(workloads):
    report = eq.optimize(RELU, **workloads, **QUICK).report
    assert [each["shapes"] for each in report["workloads"]] == [{"x": [2, 4]}, {"x": [5, 4]}]
    assert isinstance(report["notes"], list)


def test_a_requirement_that_is_not_met_writes_no_model():
    with pytest.raises(eq.RequirementNotMet):
        eq.optimize(
            RELU, "out.onnx", min_speedup=100, require_check=True, target="cpu", time_budget=0.2, no_report=True
        )
    assert os.listdir() == []


def test_a_comparison_names_the_node():
    found = eq.compare(RELU, ABS, per_node=True)
    assert (bool(found), found.same, found.divergence.tensor, found.divergence.op_type) == (False, False, "t", "Abs")
    assert "Input(name='x', agrees=True" in repr(found)


def test_bench_measures_on_this_pythons_runtime():
    report = eq.bench(
        RELU,
        ABS,
        target="cpu",
        threads=1,
        time_budget=0.1,
        per_kernel=True,
        input_shapes={"x": (3, 4)},
        json="out.json",
    )
    assert report["speedup"] == json.loads(Path("out.json").read_text())["speedup"]
    assert "Abs" in [kernel["operator"] for kernel in report["models"][1]["kernels"]]
    assert onnxruntime.__version__ in report["libraries"]
    assert re.match(r"Latency +\S+ ms  first.onnx\n", str(report))


@pytest.mark.parametrize(
    "entry", [["-m", "equigraph", "bench", EXAMPLE], ["-c", f"import equigraph as e; e.bench('{EXAMPLE}')"]]
)
def test_the_installed_onnxruntime_is_loaded_unless_the_variable_names_another(entry, tmp_path):
    (tmp_path / "site/onnxruntime/capi").mkdir(parents=True)
    (tmp_path / "site/onnxruntime/__init__.py").touch()
    (tmp_path / "site/onnxruntime/capi/libonnxruntime.so.1.99").touch()
    path = f"{BUILD}/python:{tmp_path}/site"
    assert "capi/libonnxruntime.so.1.99' as ONNX Runtime" in python(*entry, PYTHONPATH=path).stderr
    assert "'named.so' as ONNX Runtime" in python(*entry, PYTHONPATH=path, EQUIGRAPH_ORT_LIBRARY="named.so").stderr


def test_progress_goes_to_stderr_or_a_function_or_nowhere(capsys):
    eq.optimize(RELU, **QUICK)
    assert "Cleaned: 2 nodes became 1" in capsys.readouterr().err
    lines = []
    eq.optimize(RELU, progress=lines.append, **QUICK)
    eq.optimize(RELU, progress=None, **QUICK)
    assert "Cleaned: 2 nodes became 1" in lines
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: eq.optimize("missing.onnx"), eq.InputError, "cannot read 'missing.onnx'"),
        (lambda: eq.optimize(onnx.ModelProto()), eq.InputError, "^'model.onnx'"),
        (lambda: eq.optimize(b"bytes"), TypeError, "a path or an onnx.ModelProto, not bytes"),
        (lambda: eq.optimize(RELU, budget=1), TypeError, "no option 'budget'"),
        (lambda: eq.optimize(RELU, threads="two"), TypeError, "'threads' cannot be 'two'"),
        (lambda: eq.optimize(RELU, rules=3), TypeError, "'rules' cannot be 3"),
        (lambda: eq.optimize(RELU, progress="yes"), TypeError, "function or None"),
        (lambda: eq.optimize(RELU, target="tpu"), eq.InputError, "no target 'tpu'"),
        (lambda: eq.optimize(RELU, time_budget=-1), ValueError, "cannot be negative"),
        (lambda: eq.optimize(RELU, "no/folder.onnx"), eq.InputError, "cannot write"),
        (lambda: eq.optimize(RELU, report="r.html", no_report=True), eq.InputError, "exclude each other"),
        (lambda: eq.optimize(RELU, inputs=np.ones((1, 4))), TypeError, "arrays by name"),
        (lambda: eq.optimize(RELU, inputs={"x": np.ones((1, 4), np.uint8)}), eq.InputError, "'x' is float32"),
        (lambda: eq.optimize(RELU, inputs={"x": ["text"]}), eq.InputError, "'x' is float32"),
        (lambda: eq.optimize(RELU, inputs={"x": [1j]}), eq.InputError, "test-data folder"),
        (lambda: eq.optimize(RELU, inputs=[np.ones((1, 4))]), TypeError, "arrays by name"),
        (lambda: eq.optimize(RELU, axes={"n": "two"}), TypeError, "'axes' cannot be"),
        (lambda: eq.optimize(RELU, provider="abacus", provider_options={"beads": 5}), eq.DeviceError, "abacus"),
        (lambda: eq.bench(RELU, time_budget=-1), eq.InputError, "cannot be negative"),
        (lambda: eq.compare(RELU, ""), eq.InputError, "path is empty"),
        (lambda: eq.optimize(RELU, target="cuda", device=999), eq.DeviceError, "."),
        (lambda: eq.render([RELU] * 3, "out.svg"), eq.InputError, "one model or two"),
        (lambda: eq.render(RELU, "out.svg", highlight=lambda node: "gold"), TypeError, "return a dictionary"),
        (lambda: eq.verify_rules(effort=0), eq.InputError, "from 1 to 1000"),
        (lambda: eq.verify_rules(only="nothing"), eq.InputError, "no rule's name matches"),
    ],
)
def test_errors_are_typed_and_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert os.listdir() == []


def test_results_and_errors_cross_processes():
    result = eq.optimize(RELU, **QUICK)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy, str(copy)) == (result, str(result))
    assert isinstance(pickle.loads(pickle.dumps(eq.InputError("why"))), eq.Error)


def test_a_callbacks_exception_reaches_the_caller_and_nothing_is_written():
    def fail(_):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        eq.optimize(EXAMPLE, "out.onnx", progress=fail)
    with pytest.raises(ZeroDivisionError):
        eq.render(EXAMPLE, "out.svg", highlight=fail)
    assert os.listdir() == []


@pytest.mark.parametrize(
    "call",
    [
        lambda: eq.bench(EXAMPLE, target="cpu", time_budget=1e5, progress=None),
        lambda: eq.optimize(EXAMPLE, "out.onnx", target="cpu", progress=None),
        lambda: eq.verify_rules(effort=1000),
    ],
)
def test_ctrl_c_stops_a_call_and_not_the_next(call):
    """The signal comes from another Python thread, which can run only if the call released the GIL."""
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        call()
    signal.signal(signal.SIGINT, handler)
    assert os.listdir() == []
    assert eq.compare(RELU, RELU)


def test_threads_optimize_at_once():
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: eq.optimize(EXAMPLE, **QUICK).model, range(3)))
    assert models == [eq.optimize(EXAMPLE, **QUICK).model] * 3


def test_a_notebook_shows_the_report():
    result = eq.optimize(RELU, target="static", report="page.html")
    [page] = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"></iframe>', result._repr_html_()).groups()
    assert "merge-relus" in html.unescape(page)
    assert html.unescape(page).lower().startswith("<!doctype html>")
    assert os.listdir() == ["page.html"]
    assert "&lt;b&gt;.onnx" in eq.optimize(RELU, "<b>.onnx", **QUICK)._repr_html_()


def test_the_callback_sees_nodes_that_outlive_the_call():
    nodes = []
    eq.render((RELU, model_of("y = Softmax<axis = 1>(x)")), "out.dot", highlight=nodes.append)
    [softmax] = [node for node in nodes if node.op_type == "Softmax"]
    assert (softmax.attributes, softmax.inputs[0].shape, softmax.inputs[0].dtype) == ({"axis": 1}, [-1, 4], "float32")
    assert softmax.change in ("added", "changed")


def test_names_that_are_not_utf8_arrive_as_text(tmp_path):
    model = model_of("y = Relu(x)")
    model.graph.node[0].name = "caf?"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString().replace(b"caf?", b"caf\xe9"))
    nodes = []
    eq.render(tmp_path / "model.onnx", "out.txt", highlight=nodes.append)
    assert nodes[0].name == "caf\N{REPLACEMENT CHARACTER}"


def test_rules_get_verdicts(tmp_path):
    (tmp_path / "my.rules").write_text("rule right: Neg(Neg(x)) => x\nrule wrong: Relu(x) => x\n")
    found = eq.verify_rules(tmp_path / "my.rules")
    assert [(each.rule, each.verdict, bool(each)) for each in found] == [
        ("right", "proved", True),
        ("wrong", "refuted", False),
    ]
    assert [each.rule for each in eq.verify_rules(only="cancel-nots")] == ["cancel-nots"]


def test_every_public_name_has_a_docstring():
    assert [name for name in eq.__all__ if not getattr(eq, name).__doc__] == []


def test_the_builder_needs_no_build():
    assert python("-c", "import equigraph; equigraph.builder.Graph()", PYTHONPATH=str(ROOT / "python")).stderr == ""


def test_a_pair_is_a_range_of_sizes():
    report = eq.optimize(RELU, axes={"n": (2, 8)}, **QUICK).report
    assert [each["shapes"]["x"][0] for each in report["workloads"]] == [4, 2, 8]
