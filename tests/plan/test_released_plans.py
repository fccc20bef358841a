"""What earlier releases wrote still opens. Each step of a plan is taken, or is reported as needless."""

import json
import lzma
import re
import shutil
from collections import Counter

import classics
import numpy as np
import onnx
import pytest
import reported_models
import tricky_models
import tricky_operators
import tricky_scopes
from conftest import ROOT
from onnx import numpy_helper
from test_accuracy import STATIC, normal, save
from test_faults import EXAMPLE, TIMED, query

RELEASED = ROOT / "tests" / "released" / "0.1"
LATER = RELEASED.parent / "96f5f90"
CORPORA = (reported_models, tricky_models, tricky_operators, tricky_scopes)
CASES = {case.build.__name__: case for corpus in CORPORA for case in corpus.case.cases}
# The masks of its shifted windows are folded.
NEEDLESS = {"swin_t": {"collapse-layout-chain": 4}}


def plans(folder):
    return pytest.mark.parametrize("plan", sorted((RELEASED / folder).glob("*.json")), ids=lambda path: path.stem)


def with_drawn_weights(skeleton):
    """The zoo's graphs are stored without their weights. Each has its mean, its spread and its least value instead.

    Drawn filters are not matched to each other as trained ones are. If they enlarge their input, a deep network turns
    a change in the last bit into more than the tolerance, and no rewrite of it passes the check. So they do not.
    """
    model = onnx.load_from_string(lzma.decompress(skeleton.read_bytes()))
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string == "drawn":
            mean, spread, least = tensor.float_data
            if len(tensor.dims) == 4:
                spread = min(spread, float(np.sqrt(2 / np.prod(tensor.dims[1:]))))
            values = np.maximum(mean + spread * rng.standard_normal(tuple(tensor.dims), np.float32), least)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return model


def assert_replays(equigraph, model, plan):
    """Some spread outliers, or change what a quantizer reads. The flags allow that, at the default tolerance."""
    options = (
        "--target",
        "static",
        "--threads",
        1,
        "--no-report",
        "--json",
        "report.json",
        "--fast-math",
        "--rtol",
        1e-4,
    )
    equigraph("optimize", model, "out.onnx", *options, "--plan", plan)
    report = json.loads((model.parent / "report.json").read_text())
    applied = Counter({each["rule"]: each["sites"] for each in report["rewrites"]})
    notes = " ".join(note for note in report["notes"] if "needless" in note)
    needless = Counter(re.findall(r"number \d+, (\S+) at", notes))
    assert needless == NEEDLESS.get(plan.stem, {})
    assert applied + needless >= Counter(step["rule"] for step in json.loads(plan.read_text())["steps"])


@plans("small")
def test_the_plan_of_a_small_model_replays(equigraph, tmp_path, plan):
    CASES[plan.stem].write(tmp_path)
    assert_replays(equigraph, tmp_path / f"{plan.stem}.onnx", plan)


@pytest.mark.parametrize(
    ("name", "reason"), [("sibling_convs", "outliers"), ("dynamically_quantized_encoder", "precision")]
)
def test_without_those_flags_a_plan_keeps_the_promises_of_a_search(equigraph, tmp_path, name, reason):
    CASES[name].write(tmp_path)
    plan = RELEASED / "small" / f"{name}.json"
    equigraph("optimize", f"{name}.onnx", "--target", "static", "--json", "report.json", "--plan", plan)
    assert {each["reason"] for each in json.loads((tmp_path / "report.json").read_text())["rejected"]} == {reason}


@pytest.mark.slow
@plans("classics")
def test_the_plan_of_a_classic_replays(equigraph, tmp_path, plan):
    onnx.save(classics.classic(plan.stem), tmp_path / "model.onnx")
    assert_replays(equigraph, tmp_path / "model.onnx", plan)


@pytest.mark.slow
@plans("zoo")
def test_the_plan_of_a_zoo_model_replays(equigraph, tmp_path, plan):
    onnx.save(with_drawn_weights(plan.with_suffix(".onnx.xz")), tmp_path / "model.onnx")
    assert_replays(equigraph, tmp_path / "model.onnx", plan)


def regions_model(path):
    weights = {name: normal(32, 32, seed=seed, scale=0.2) for seed, name in enumerate(["w1", "w2"])}
    return save(path, (LATER / "regions.txt").read_text(), **weights)


def test_a_plan_with_regions_and_a_body_gives_what_it_gave(equigraph, tmp_path):
    assert_replays(equigraph, regions_model(tmp_path / "model.onnx"), LATER / "regions.json")
    released = json.loads((LATER / "regions-report.json").read_text())
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["optimized"]["operators"] == released["optimized"]["operators"]
    assert report.keys() >= released.keys()


def test_a_replayed_plan_is_saved_in_the_present_format(equigraph, tmp_path):
    model = regions_model(tmp_path / "model.onnx")
    equigraph("optimize", model, "a.onnx", *STATIC, "--plan", LATER / "regions.json", "--save-plan", "plan.json")
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert plan["format_version"] == 2
    assert {step["anchor"] for step in plan["steps"]} <= set(
        re.findall(r"(\w+) =", (LATER / "regions.txt").read_text())
    )
    equigraph("optimize", model, "b.onnx", *STATIC, "--plan", "plan.json")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_a_later_cache_keeps_its_times(equigraph, tmp_path):
    cache = shutil.copy(LATER / "kernels.sqlite", tmp_path)
    times = set(query(cache, "SELECT target, signature FROM kernel_times"))
    assert times
    assert "cache" not in equigraph("optimize", EXAMPLE, "out", *TIMED, "--cache", cache).stderr
    assert set(query(cache, "SELECT target, signature FROM kernel_times")) >= times


@pytest.mark.parametrize(
    ("file", "rule", "tag"),
    [(RELEASED / "layout.rules", "relu-after-concat", "tuned"), (LATER / "cleanups.rules", "merge-casts", "cleanup")],
    ids=["version 1", "late"],
)
def test_a_released_rule_file_opens_and_holds(equigraph, file, rule, tag):
    name, verdict, found = equigraph("rules", "list", file, "--only", rule).stdout.split()[:3]
    assert (name, found) == (rule, tag)
    assert verdict in ("proved", "checked")
