"""equigraph rules list, verify and generate."""

import subprocess

import pytest
from conftest import PROGRAM, ROOT, STATIC
from test_accuracy import save

TRUE = "rule swap:\n  Relu(Transpose(x, perm=p)) => Transpose(Relu(x), perm=p)\n"
FALSE = "rule wrong:\n  Mul(Conv(x, w), y) => Conv(x, w)\n"


def verdicts(result):
    return dict(line.split()[:2] for line in result.stdout.splitlines() if not line.startswith(" "))


def test_every_shipped_rule_holds_and_keeps_nan_and_infinities(equigraph):
    result = equigraph("rules", "verify")
    found = verdicts(result)
    assert set(found.values()) == {"proved", "checked"}
    assert found["remove-no-op"] == "checked"
    # A rule that pads a weight with zeros, or mixes the places of a tile, can carry a NaN further than it went.
    caveats = [line for line in result.stdout.splitlines() if "outside the reals" in line]
    assert [line for line in caveats if line.startswith("gen-") or "it can spread a NaN" not in line] == []
    assert any(line.startswith("merge-groups ") for line in caveats)


def test_the_written_algebra_is_proved(equigraph):
    result = equigraph(
        "rules", "list", *(ROOT / "rules" / f"{name}.rules" for name in ("elementwise", "layout", "products"))
    )
    with_windows = ["relu-after-max-pool", "gate-into-weight"]  # Which the prover does not take.
    assert [name for name, verdict in verdicts(result).items() if verdict != "proved"] == with_windows


def summaries(equigraph):
    return dict(line.split(maxsplit=1) for line in equigraph("rules").stdout.splitlines())


def test_the_command_alone_says_what_each_rule_does(equigraph):
    found = summaries(equigraph)
    assert found["merge-transposes"] == "Merges two transposes in a row into one, which saves a copy."
    assert found["winograd-4x4-3x3"].endswith("takes 36 multiplications by weights in place of 144.")
    assert "lst" in equigraph("rules", "lst", code=2).stderr


def test_list_shows_the_verdict_tags_text_and_summary(equigraph):
    columns, summary = equigraph("rules", "list", "--only", "cancel-neg*").stdout.split("  # ")
    assert columns.split(maxsplit=4) == ["cancel-negations", "proved", "cleanup", "any-type", "Neg(Neg(x)) => x"]
    assert summary == summaries(equigraph)["cancel-negations"] + "\n"
    assert "'nothing*'" in equigraph("rules", "list", "--only", "nothing*", code=2).stderr


def test_list_shows_the_rules_that_finish_too(equigraph):
    line = equigraph("rules", "list", "--only", "matmul-to-gemm").stdout
    assert line.split()[:5] == ["matmul-to-gemm", "checked", "finish", "reals", "Add(MatMul(x,"]


def test_list_marks_a_rule_that_has_no_text(equigraph):
    columns, summary = equigraph("rules", "list", "--only", "fuse-norm").stdout.split("  # ")
    assert columns.split() == ["fuse-norm", "checked", "portable", "reals", "(C++)"]
    assert summary == summaries(equigraph)["fuse-norm"] + "\n"


def test_list_takes_a_users_summary_from_the_comment(equigraph, tmp_path):
    (tmp_path / "my.rules").write_text("# Mine\x1b[2J. It is true.\n" + TRUE + "rule bare: Neg(Neg(x)) => x")
    first, second = equigraph("rules", "list", "my.rules").stdout.splitlines()
    assert first.endswith(r"perm=p)  # Mine\x1b[2J.")
    assert second.endswith("Neg(Neg(x)) => x")


def test_a_false_rule_exits_1_with_its_counterexample(equigraph, tmp_path):
    (tmp_path / "my.rules").write_text(TRUE + FALSE)
    result = equigraph("rules", "verify", "my.rules", code=1)
    assert verdicts(result) == {"swap": "proved", "wrong": "refuted"}
    for part in ("x = float32[1,1,1]", "strides=[1]", "left result:", "right result:"):
        assert part in result.stdout


def test_a_rule_without_an_instance_is_no_pass(equigraph, tmp_path):
    (tmp_path / "my.rules").write_text("rule never: Relu(x) => x if rank(x) < 0")
    assert verdicts(equigraph("rules", "verify", "my.rules", code=1)) == {"never": "unknown"}


def test_a_windows_file_reads_like_a_clean_one(equigraph, tmp_path):
    (tmp_path / "clean.rules").write_text(TRUE)
    (tmp_path / "windows.rules").write_text("\n" + TRUE.replace("  ", "\t") + "\n", "utf-8-sig", newline="\r\n")
    assert equigraph("rules", "verify", "windows.rules").stdout == equigraph("rules", "verify", "clean.rules").stdout


def test_bad_input_exits_2_with_the_cause(equigraph, tmp_path):
    (tmp_path / "my.rules").write_text("# Mine.\nrule a:\n  Relu(x) => Relu(y)\n")
    assert "my.rules:3:19: 'y' is not bound" in equigraph("rules", "verify", "my.rules", code=2).stderr
    assert "missing.rules" in equigraph("rules", "verify", "missing.rules", code=2).stderr
    assert "--max-ops" in equigraph("rules", "generate", "--max-ops", 9, "-o", "out.rules", code=2).stderr
    assert "nowhere" in equigraph("rules", "generate", "-o", "nowhere/out.rules", code=2).stderr


def test_generated_rules_can_be_read_back(equigraph):
    equigraph("rules", "generate", "--max-ops", 2, "-o", "out.rules")
    assert len(verdicts(equigraph("rules", "verify", "out.rules"))) >= 5
    listed = equigraph("rules", "list", "out.rules").stdout.splitlines()
    assert [line for line in listed if "  # " not in line] == []
    assert any(
        line.endswith("=> a  # Gets the same result with two Transposes fewer, so that fewer kernels run.")
        for line in listed
    )


@pytest.mark.slow
def test_the_shipped_file_is_what_its_command_writes(equigraph, tmp_path):
    shipped = (ROOT / "rules" / "generated.rules").read_text()
    (tmp_path / "rules").mkdir()
    equigraph(*shipped.splitlines()[1].split()[2:])
    assert (tmp_path / "rules" / "generated.rules").read_text() == shipped


@pytest.mark.slow
def test_every_false_mutant_is_refuted():
    flags = ["--gtest_also_run_disabled_tests", "--gtest_filter=Mutants.DISABLED_*"]
    result = subprocess.run([PROGRAM.with_name("equigraph-tests"), *flags], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "mutants are refuted" in result.stdout


@pytest.mark.parametrize(("flags", "is_used"), [((), False), (("--rules", "generated"), True)])
def test_generated_rules_are_searched_only_on_request(optimize, tmp_path, flags, is_used):
    text = """(float[256,256] a, float[256,256] b, float[256,1] c) => (float[256,1] y) {
      p = MatMul(a, b)  y = MatMul(p, c) }"""
    report = optimize(save(tmp_path / "model.onnx", text), *STATIC, *flags)
    assert any(each["rule"].startswith("gen-") for each in report["rewrites"]) == is_used


def test_a_generated_file_may_repeat_the_names_that_ship(optimize, tmp_path):
    (tmp_path / "my.rules").write_text("rule gen-matmul-2a678b: Relu(Abs(x)) => Abs(x)")
    model = save(tmp_path / "model.onnx", "(float[4096] x) => (float[4096] y) { p = Abs(x) y = Relu(p) }")
    assert optimize(model, *STATIC, "--rules", "my.rules")["optimized"]["operators"] == {"Abs": 1}
