"""--max-error as a user meets it. What is lowered is tested on static-cuda, where no timing decides."""

import json

import judge
import numpy as np
import onnx
import pytest
from test_accuracy import normal, operators, save

WIDTH = 1024
LAYERS = "a = MatMul(x, w0)  b = Relu(a)  c = MatMul(b, w1)  d = Relu(c)  e = MatMul(d, w2)"
HALF = ("--target", "static-cuda", "--json", "r.json", "--no-report")
CPU = ("--target", "cpu", "--threads", 1, "--time-budget", 4, "--json", "r.json")


def network(folder, ending="y = Identity(e)", result=f"float[n,{WIDTH}] y", scale=1.0, seed=0):
    weights = {f"w{i}": normal(WIDTH, WIDTH, seed=seed + i, scale=scale / 24) for i in range(3)}
    return save(folder / "m.onnx", f"(float[n,{WIDTH}] x) => ({result}) {{ {LAYERS}  {ending} }}", **weights)


def given(folder, count, rows=1024):
    (folder / "in").mkdir(exist_ok=True)
    feeds = [{"x": normal(rows, WIDTH, seed=10 + i)} for i in range(count)]
    for i, feed in enumerate(feeds):
        np.savez(folder / "in" / f"{i}.npz", **feed)
    return feeds


def error_on(folder, feed):
    want, got = (judge.open_session(folder / name, optimize=True).run(None, feed) for name in ("m.onnx", "out.onnx"))
    return max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in zip(want, got, strict=True))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--max-error", 0.05), "--inputs FILE.npz"),
        (("--max-error", 5, "--inputs", "in"), "write 5% as 0.05"),
        (("--max-error", 0.05, "--inputs", "in", "--target", "static"), "static-cuda"),
        (("--assume-vnni",), "--max-error"),
    ],
)
def test_a_budget_that_cannot_be_measured_exits_2(equigraph, tmp_path, flags, cause):
    given(tmp_path, 1, rows=1)
    assert cause in equigraph("optimize", network(tmp_path), "out.onnx", *flags, code=2).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_inputs_that_are_partly_drawn_are_not_real(equigraph, tmp_path):
    save(tmp_path / "m.onnx", "(float[2] x, float[2] z) => (float[2] y) { y = Add(x, z) }")
    np.savez(tmp_path / "in.npz", x=normal(2))
    assert (
        "leaves some out"
        in equigraph("optimize", "m.onnx", *HALF, "--inputs", "in.npz", "--max-error", 0.1, code=2).stderr
    )


def test_a_chain_of_float16_has_casts_only_at_its_borders(optimize, tmp_path):
    given(tmp_path, 3)
    precision = optimize(network(tmp_path), *HALF, "--inputs", "in", "--max-error", 0.01)["precision"]
    assert [layer["precision"] for layer in precision["layers"]] == ["float16"] * 3
    assert operators(tmp_path / "out.onnx")["Cast"] == 2
    assert [each["held_back"] for each in precision["inputs"]] == [False, False, True]
    assert 1e-4 < precision["error"] < 0.01
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


@pytest.mark.parametrize(
    ("build", "flags"),
    [
        ({}, ()),
        ({}, ("--max-error", 1e-5)),
        ({}, ("--max-error", 0.01, "--skip-rules", "float16-*")),
        ({"scale": 1e4}, ("--max-error", 0.01)),
        ({"ending": "y = ArgMax<axis = 1>(e)", "result": "int64[n,1] y"}, ("--max-error", 0.01)),
    ],
    ids=["unasked", "tight budget", "skipped", "overflow", "choice"],
)
def test_these_stay_exact(optimize, tmp_path, build, flags):
    given(tmp_path, 1)
    report = optimize(network(tmp_path, **build), *HALF, "--inputs", "in", *flags)
    assert "Cast" not in operators(tmp_path / "out.onnx")
    assert any("No precision was lowered" in note for note in report["notes"]) == bool(flags)


def test_a_saturated_sigmoid_hides_nothing(optimize, tmp_path):
    """Its outputs are all 1 in any precision."""
    given(tmp_path, 1)
    model = network(tmp_path, "f = Abs(e)  k = Constant<value = float {30}>()  g = Add(f, k)  y = Sigmoid(g)")
    assert optimize(model, *HALF, "--inputs", "in", "--max-error", 1e-5)["precision"]["layers"] == []
    assert optimize(model, *HALF, "--inputs", "in", "--max-error", 0.01)["precision"]["layers"] != []


def test_one_input_is_too_few_to_spend_the_budget(optimize, tmp_path):
    given(tmp_path, 1)
    flags = *HALF, "--inputs", "in", "--max-error"
    report = optimize(network(tmp_path), *flags, 0.01)
    assert "too few to hold any back" in report["warnings"][0]
    needed = report["precision"]["error"]
    assert optimize(tmp_path / "m.onnx", *flags, 2 * needed)["precision"]["error"] <= 2 * needed / 3


def test_a_plan_has_the_precisions_and_its_replay_measures_again(optimize, tmp_path):
    given(tmp_path, 1)
    flags = *HALF, "--inputs", "in"
    first = optimize(network(tmp_path), *flags, "--max-error", 0.01, "--save-plan", "p.json")["precision"]
    assert [step["anchor"] for step in json.loads((tmp_path / "p.json").read_text())["precision"]] == ["a", "c", "e"]
    retrained = network(tmp_path, seed=5)
    again = optimize(retrained, *flags, "--max-error", 0.01, "--plan", "p.json")["precision"]
    assert again["layers"] == first["layers"]
    assert 0 < again["error"] != first["error"]
    for budget, warning in (("--max-error", 1e-5), "over --max-error"), ((), "needs --max-error"):
        assert any(warning in each for each in optimize(retrained, *flags, *budget, "--plan", "p.json")["warnings"])
        assert "Cast" not in operators(tmp_path / "out.onnx")


def test_layers_in_a_branch_are_lowered_where_inputs_reach_them(optimize, tmp_path):
    branch = f"g () => (float[n,{WIDTH}] e) {{ {LAYERS} }}"
    graph = f"(float[n,{WIDTH}] x, bool s) => (float[n,{WIDTH}] y) "
    graph += f"{{ y = If<then_branch = {branch}, else_branch = {branch}>(s) }}"
    save(tmp_path / "m.onnx", graph, **{f"w{i}": normal(WIDTH, WIDTH, seed=i, scale=1 / 24) for i in range(3)})
    feed = {"x": normal(1024, WIDTH), "s": np.array(True)}
    np.savez(tmp_path / "in.npz", **feed)
    assert len(optimize("m.onnx", *HALF, "--inputs", "in.npz", "--max-error", 0.01)["precision"]["layers"]) == 3
    assert 0 < error_on(tmp_path, feed) < 0.01
    assert error_on(tmp_path, feed | {"s": np.array(False)}) == 0


@pytest.mark.parametrize(
    ("rows", "flags", "timed"),
    [([4] * 5, [1] * 5, [0]), ([4, 2, 9, 5, 3], [1] * 5, [0, 1, 2]), ([4] * 5, [1, 1, 1, 0, 1], [0, 3])],
)
def test_of_many_inputs_only_a_few_that_differ_are_timed(optimize, tmp_path, rows, flags, timed):
    graph = "(float[n,8] x, bool s) => (float[n,8] y) { p = MatMul(x, w)  y = Where(s, p, x) }"
    (tmp_path / "in").mkdir()
    for i, (count, flag) in enumerate(zip(rows, flags, strict=True)):
        np.savez(tmp_path / "in" / f"{i}.npz", x=normal(count, 8, seed=i), s=np.array(bool(flag)))
    report = optimize(save(tmp_path / "m.onnx", graph, w=normal(8, 8)), *CPU, "--inputs", "in", "--max-error", 0.05)
    assert [each["name"] for each in report["workloads"] if each["speedup"]] == [f"in/{i}.npz" for i in timed]


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_on_the_cpu_the_reported_errors_are_true_and_within_the_budget(optimize, tmp_path, budget):
    feeds = given(tmp_path, 7, rows=16)
    precision = optimize(network(tmp_path), *CPU, "--inputs", "in", "--max-error", budget)["precision"]
    reported = {each["name"]: each["error"] for each in precision["inputs"]}
    for i, feed in enumerate(feeds):
        assert error_on(tmp_path, feed) == pytest.approx(reported.get(f"in/{i}.npz", 0), abs=1e-4)
        assert error_on(tmp_path, feed) <= budget
    assert error_on(tmp_path, {"x": normal(16, WIDTH, seed=99)}) <= 1.5 * budget
    assert judge.open_session(tmp_path / "out.onnx", True).run(None, {"x": normal(0, WIDTH)})[0].shape == (0, WIDTH)
