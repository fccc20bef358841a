"""The tables that bench/run prints."""

from benchmark import savings
from launch_table import ORIGINAL, Count, launch_table
from results import Result, tables


def test_a_rule_is_averaged_over_all_models_and_a_small_saving_is_left_out():
    own = {"a": Result([2.0], saved={"big": 0.5, "small": 0.001}), "b": Result([1.0]), "c": Result(saved={"big": 0.1})}
    text = tables({"equigraph": own})
    assert "| `big` | 20.0% | 2 | a, 50% |" in text
    assert "small" not in text


def test_a_fault_of_a_peer_counts_as_no_gain():
    text = tables({"onnxsim": {"a": Result([4.0], seconds=3), "b": Result(fault="the tool failed")}})
    assert "| b | the tool failed |  |" in text
    assert "| Geometric mean | 2.000 |  |" in text


def test_savings_are_shares_of_the_original_time():
    rewrites = [{"rule": "priced", "saved_ms": 1.0}, {"rule": "clean-up", "saved_ms": None}]
    assert savings({"original": {"latency_ms": 4.0}, "rewrites": rewrites}) == {"priced": 0.25}


def test_launches_are_averaged_over_the_original_and_a_fault_counts_as_no_gain():
    counts = {
        "a": {ORIGINAL: Count(100, 2, estimate=103), "own": Count(25), "peer": Count(50)},
        "b": {ORIGINAL: Count(10), "own": Count(fault="fails")},
    }
    text = launch_table(counts, [ORIGINAL, "own", "peer"])
    assert "| a | 100 + 2 | 25 | 50 | 3.0% |" in text
    assert "| b | 10 | fails |  |  |" in text
    assert "| 1.00 | 0.50 | 0.50 (of 1) |" in text
