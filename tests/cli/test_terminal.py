"""What the program does with its terminal: help, names that hold escapes, and signals."""

import contextlib
import os
import re
import signal
import subprocess
import time

import onnx
import pytest
from conftest import PROGRAM, ROOT
from onnx import parser


@pytest.mark.parametrize(
    "command", ["", "optimize", "bench", "compare", "render", "rules list", "rules verify", "rules generate"]
)
def test_help_has_an_example(equigraph, command):
    assert re.search(rf"Examples?:\s+equigraph {command}", equigraph(*command.split(), "--help").stdout)


def test_a_models_names_cannot_steer_the_terminal(equigraph, tmp_path):
    model = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g (float[n] x) => (float[n] y) { y = Exp(x) }')
    model.graph.input[0].name = model.graph.node[0].input[0] = "x\x1b[2J"
    model.graph.output[0].name = model.graph.node[0].output[0] = "y\x7f"
    onnx.save(model, tmp_path / "model.onnx")
    result = equigraph("bench", "model.onnx", "--target", "cpu", "--time-budget", 0.05, "--per-kernel")
    assert r"x\x1b[2J" in result.stderr
    assert r"y\x7f" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_a_later_signal_ends_a_program_that_cannot_stop():
    """It is stuck writing its help to a pipe that is full."""
    reading, writing = os.pipe2(os.O_NONBLOCK)
    os.write(writing, bytes(1 << 20))
    os.set_blocking(writing, True)
    with subprocess.Popen([PROGRAM, "--help"], stdout=writing) as process:
        while process.poll() is None:
            time.sleep(0.3)
            process.send_signal(signal.SIGTERM)
    os.close(reading)
    os.close(writing)
    assert process.returncode == -signal.SIGTERM


def test_a_terminal_gets_a_bar_and_a_file_a_line_for_each_stage(equigraph, tmp_path):
    command = ["optimize", ROOT / "examples/small_cnn.onnx", "-o", "out.onnx", "--target", "static"]
    lines = equigraph(*command).stderr
    stages = ["Loading the model", "Running the original", "Searching", "Checking the result", "Writing the result"]
    assert [line for line in lines.splitlines() if line in stages] == stages
    assert "\x1b" not in lines

    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen([PROGRAM, *command], cwd=tmp_path, env={**os.environ, "TERM": "xterm"}, stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # A terminal ends with an error.
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert re.search(rb"\r\[#* *\] searching, about \d+ s left", shown)
    assert b"\r\x1b[KCleaned:" in shown
    assert shown.endswith(b"\r\x1b[K")
