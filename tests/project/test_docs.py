"""The commands, flags and links in the manual and in --help.

Every `equigraph` command is run, on the example model under whatever name the text gives it; those that take many
seconds are slow tests. The scripts, which build, install or take minutes, are checked for their flags alone. The
commands of other programs must be among those that a named test runs.
"""

import re
import shlex
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import PROGRAM, ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
MODEL = ROOT / "examples" / "small_cnn.onnx"
SUBCOMMANDS = ["", "optimize", "bench", "compare", "render", "rules list", "rules verify", "rules generate"]
HELP = "".join(subprocess.check_output([PROGRAM, *words.split(), "--help"], text=True) for words in SUBCOMMANDS)
SCRIPT = r"scripts/[\w-]+|bench/run|\.ci/run"
ELSEWHERE = {
    r"pip install .*|\.env/bin/cmake --install .*": "tests/project/test_install.py",
    r"cmake .*build-examples.*|build-examples/.*": "tests/project/test_install.py",
    r"tar -xzf check.*|EQUIGRAPH_MODELS=.*": "tests/cuda/test_cuda.py",
    r"c(make|test) .*build-own.*": "scripts/build",  # Which configures and builds in the same way.
    r"equigraph .* --provider .*": "tests/target/test_providers.py",
    r"EQUIGRAPH_PROPERTY_.*": "tests/property/property_test.cpp",  # With less effort.
}


def documented_commands():
    found = re.findall(r"^\s*(?:Example: )?(equigraph [a-z]+ (?!.*\[OPTIONS\]).*)", HELP, re.MULTILINE)
    for text in PAGES.values():
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            found += block.splitlines() if language == "sh" else re.findall(r"(?m)^(?:\$ )?(equigraph .*)", block)
        found += re.findall(rf"`((?:equigraph |\./optimize |(?:{SCRIPT})\b)[^`]*)`", text)
    return sorted({re.sub(r"\s+#.*", "", line).replace("./optimize", "equigraph optimize").strip() for line in found})


COMMANDS = [command for command in documented_commands() if command]
OURS = [command for command in COMMANDS if command.startswith("equigraph ") and " --provider " not in command]
SCRIPTS = [command for command in COMMANDS if re.match(SCRIPT, command)]


def is_slow(command):
    return re.fullmatch(r"equigraph rules (generate --max-ops [34].*|(list|verify)( \[.*\])?)", command)


def write_test_data(folder):
    session = onnxruntime.InferenceSession(MODEL)
    (port,) = session.get_inputs()
    image = np.ones(port.shape, np.float32)
    folder.mkdir()
    for name, array in (("input_0.pb", image), ("output_0.pb", session.run(None, {port.name: image})[0])):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / name)


def write_model(file, command):
    """The example, with a dynamic input of the name and rank that the command gives a shape for, if it does."""
    model = onnx.load(MODEL)
    for name, sizes in re.findall(r"--input-shapes (\w+):(\S+)", command):
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, [None] * len(sizes.split(","))))
    file.parent.mkdir(exist_ok=True)
    onnx.save(model, file)


def made_concrete(command, folder):
    """The command's arguments without its optional parts, and the files that it reads."""
    command = re.sub(r" \[.*\]", "", command).replace("--max-ops N", "--max-ops 2")
    command = re.sub(r"(--rules|rules verify) \S+", r"\1 my.rules", command).replace("compare FILE", "compare a.onnx")
    words = shlex.split(command.replace("optimize --", "optimize model.onnx --"))[1:]
    if len(words) == 1 and words[0] in ("optimize", "bench", "compare", "render", "rules"):
        return [*words, "--help"]  # The text only names it.
    for word in words:
        if word.endswith(".onnx"):
            write_model(folder / word, command)
    (folder / "rules").mkdir()
    (folder / "my.rules").write_text("rule mine: Neg(Relu(Relu(x))) => Neg(Relu(x))")
    if "FOLDER" in words or "whisper/" in words:
        write_model(folder / words[1] / "model.onnx", command)
    if "DIR" in words:
        write_test_data(folder / "DIR")
    return words + (["--time-budget", "0.1"] if words[0] in ("optimize", "bench") and "budget" not in command else [])


@pytest.mark.parametrize("command", [pytest.param(c, marks=[pytest.mark.slow] if is_slow(c) else []) for c in OURS])
def test_our_commands_run(command, equigraph, tmp_path):
    lacks_gpu = re.search(r"--(target|against) cuda", command) and not shutil.which("nvidia-smi")
    result = equigraph(*made_concrete(command, tmp_path), code=3 if lacks_gpu else 0)
    assert "NVIDIA driver" in result.stderr if lacks_gpu else result.stdout + result.stderr


@pytest.mark.parametrize("command", SCRIPTS)
def test_scripts_exist_and_know_their_flags(command):
    source = (ROOT / command.split()[0]).read_text()
    source += "".join((ROOT / name).read_text() for name in re.findall(r"\$root/(bench/\w+\.py)", source))
    assert [flag for flag in re.findall(r"(?<!\S)--?[a-z][\w-]+", command) if flag not in source] == []


def test_every_other_command_is_run_elsewhere():
    others = set(COMMANDS) - set(OURS) - set(SCRIPTS)
    assert [command for command in others if not re.fullmatch("|".join(ELSEWHERE), command)] == []
    assert [name for name in ELSEWHERE.values() if not (ROOT / name).exists()] == []


def test_the_manual_has_every_flag_and_no_other():
    flags = set(re.findall(r"--[a-z][\w-]+", HELP)) - {"--help", "--version", "--output"}
    manual = "".join(PAGES.values())
    assert {flag for flag in flags if flag not in manual} == set()
    scripts = "".join(path.read_text() for path in [*(ROOT / "scripts").iterdir(), *(ROOT / "bench").glob("*.py")])
    assert {flag for flag in re.findall(r"`(--[a-z][\w-]+)", manual) if flag not in HELP + scripts} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    paths = re.findall(r"`((?:src|tests|rules|include|examples|bench|cuda|python)/[\w./-]*)`", PAGES[page])
    assert [path for path in paths if not (ROOT / path).exists()] == []
