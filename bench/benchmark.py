"""Optimize models with Equigraph and its peers, judge each result with ONNX Runtime alone, and print a table."""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import judge
import numpy as np
from launch_table import ORIGINAL, Count, Counts, launch_table
from launches import count_apart
from peers import ARCHITECTURES, PEERS
from results import Result, Results, chart, tables

SETS = {
    "deployed": """batched_vad detr kokoro_int8 magika minilm minilm_int8 ocr_classifier ocr_detector ocr_recognizer
        piper resnet18_qdq silero_vad smollm2 smollm2_int4 whisper_decoder whisper_encoder""",
    "counted": "minilm whisper_encoder whisper_decoder smollm2 detr ocr_recognizer ocr_detector magika",
    "uncounted": "xlm_roberta mpnet electra bart dinov2 beit cait ssdlite",
    "more_deployed": """aecmos arabic_vowels basic_pitch distilgpt2 dnsmos glyph_detector glyph_reader hebrew_vowels
        mel_frontend ocr3_recognizer ocr6_detector ocr6_recognizer page_layout page_orientation plcmos smart_turn
        swift_f0 table_structure wake_word wav2vec2""",
    "zoo": """bert bert_cls bert_dynamic bert_lora convnext_tiny densenet121 efficientnet_b0 googlenet gpt2 inception_v3
        llama mobilenet_v2 mobileone_s0 nasrnn nasrnn_unshared repvgg_a0 resnet18 resnet50 resnext50 shufflenet_v2
        squeezenet1_1 swin_t vgg16_features vit_tiny""",
    "classics": """classic_densenet121 classic_inception_v1 classic_inception_v2 classic_resnet50 classic_shufflenet
        classic_squeezenet""",
    "studied": "distilbert ghostnet gpt_neox levit mobilenet_v3 mobilevit poolformer regnet_y t5_encoder",
    "unseen": "albert deit_small mnasnet opt pvt_v2 qwen2 regnet_x res2net roberta_cls xcit",
    "pretrained": "pretrained_distilgpt2 pretrained_minilm pretrained_resnet50 pretrained_whisper_encoder",
}
OPT_INS = {"--opset", "--allow-contrib"}
TIMED_TOOLS = ["equigraph", "onnxslim", "onnxsim", "onnxscript"]
# With the heading of each one's column.
COUNTED_TOOLS = {
    "static-cuda": "`static-cuda`",
    "contrib": "With `--allow-contrib`",
    "onnxslim": "onnxslim",
    "onnxsim": "onnxsim",
    "transformers": "`onnxruntime.transformers.optimizer`",
}
PRECISIONS = ["float32", "float16"]
GENERATORS = Path(__file__).parent / "models"
ROOT = Path(__file__).parent.parent


def resident_bytes(pid: int) -> int:
    """Of a process and all that it started."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        children = " ".join(task.read_text() for task in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:  # It has just ended.
        return 0
    return own + sum(resident_bytes(int(child)) for child in children.split())


def measured(command: list[str | Path]) -> tuple[float, float] | None:
    """The command's seconds and peak MiB, unless it fails."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.05)
    return (time.perf_counter() - start, peak / 2**20) if process.returncode == 0 else None


def relative_error(original: Path, optimized: Path) -> float:
    before, after = (judge.open_session(path, optimize=False) for path in (original, optimized))
    feed = judge.feeds_for(original, before)[0]
    pairs = zip(before.run(None, feed), after.run(None, feed), strict=True)
    return max(float(np.abs(want - got).max() / (np.abs(want).max() or 1)) for want, got in pairs if want.size)


def python_of(environment: str, packages: Path) -> Path:
    """The Python of an environment in the checkout, which is installed when it is first needed."""
    script = 'source scripts/environment.sh; ensure_environment "$root/$0" "$1"'
    subprocess.run(["bash", "-euc", script, environment, packages.absolute()], cwd=ROOT, check=True)
    return ROOT / environment / "bin" / "python"


def exporter() -> Path:
    return python_of(".env-bench", ROOT / "bench" / "environment.yml")


def peer_command(tool: str, original: Path, optimized: Path) -> list[str | Path]:
    python = python_of(".env-peers", ROOT / "bench" / "peers-environment.yml")
    return [python, ROOT / "bench" / "peers.py", tool, original, optimized]


def savings(report: dict[str, Any]) -> dict[str, float]:
    """What each rule saved, as a share of the original's time."""
    whole = report["original"]["latency_ms"]
    return {each["rule"]: each["saved_ms"] / whole for each in report["rewrites"] if each["saved_ms"] and whole}


def generated(name: str, args: argparse.Namespace) -> Path:
    path: Path = args.folder / f"{name}.onnx"
    if path.exists():
        return path
    command: list[str | Path]
    if name.startswith("classic_"):
        command = [sys.executable, GENERATORS / "classics.py", args.folder]
    elif shipped := [
        group for group in ("deployed", "more_deployed") if name.replace("_float", "_qdq") in SETS[group].split()
    ]:
        python = python_of(".env-deployed", GENERATORS / "deployed-environment.yml")
        command = [python, GENERATORS / f"{shipped[0]}.py", args.folder, name]
    else:
        is_zoo = name in [*SETS["zoo"].split(), "nasnetalarge"]
        command = [exporter(), GENERATORS / ("zoo.py" if is_zoo else "others.py"), args.folder, name]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def saved_feeds(model: Path) -> list[Path]:
    return sorted(model.parent.glob(f"{model.stem}.feed*.npz"))


def trial(original: Path, tool: str, args: argparse.Namespace) -> Result:
    optimized, report = (original.with_suffix(f".{tool}.{suffix}") for suffix in ("onnx", "json"))
    feeds = saved_feeds(original)
    inputs = [word for feed in feeds if not args.no_inputs for word in ("--inputs", str(feed))]
    with tempfile.TemporaryDirectory() as empty:
        flags = f"--target cpu --threads {args.threads} --time-budget {args.time_budget}".split()
        flags += [*inputs, *args.flags, "--json", str(report), "--cache", f"{empty}/cache"]
        own = [args.program, "optimize", original, "-o", optimized, *flags]
        usage = measured(peer_command(tool, original, optimized) if tool in PEERS else own)
    if not usage:
        return Result(fault="the tool failed")
    if fault := judge.fault(original, optimized, opt_in=tool == "transformers" or bool(OPT_INS & set(args.flags))):
        return Result(fault=fault)
    told = None if tool in PEERS else json.loads(report.read_text())
    timed = told and told["speedup"]
    if "--provider" in args.flags:  # The judge runs on the CPU provider alone.
        if not timed:
            return Result(fault="the provider does not run the original")
        ratios, second, printed = [timed[key] for key in ("low", "median", "high")], None, None
    else:
        ratios, printed = judge.speedups(original, optimized, args.threads), timed and timed["median"]
        second = judge.speedups(original, optimized, args.threads, pairs=3, which=1) if len(feeds) > 1 else None
    size = optimized.stat().st_size / original.stat().st_size
    error, saved = relative_error(original, optimized), savings(told) if told else {}
    return Result(ratios, *usage, size, error, printed, second_feed=second, saved=saved)


def in_float16(original: Path) -> Path | None:
    """None if the runtime's script cannot convert the model."""
    converted = original.with_stem(f"{original.stem}_float16")
    if converted.exists():
        return converted
    for index, file in enumerate(saved_feeds(original)):
        feed = {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in np.load(file).items()}
        np.savez(converted.with_suffix(f".feed{index}.npz"), **feed)
    return converted if measured(peer_command("float16", original, converted)) else None


def counted(model: Path, feed: Path, estimate: int | None = None) -> Count:
    try:
        count = count_apart([model], feed)[0]
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return Count(fault="does not run")
    return Count(count["launches"], count["transfers"], estimate)


def launch_row(original: Path, args: argparse.Namespace) -> dict[str, Count]:
    """The counts for a model and for what each tool makes of it, on its first feed."""
    feeds = saved_feeds(original)
    inputs = [word for feed in feeds for word in ("--inputs", str(feed))]
    if not feeds:
        feeds = [original.with_suffix(".drawn.npz")]
        np.savez(feeds[0], **judge.draw_feed(judge.open_session(original, optimize=False), 0))
    row = {ORIGINAL: counted(original, feeds[0])}
    for tool in [] if row[ORIGINAL].fault else args.tools:
        if tool == "transformers" and original.stem.split("_")[0] not in ARCHITECTURES:
            continue
        optimized, report = (original.with_suffix(f".{tool}.{suffix}") for suffix in ("onnx", "json"))
        flags = ["--target", "static-cuda", "--time-budget", str(args.time_budget), "--no-report", *inputs, *args.flags]
        flags += ["--json", str(report), *(["--allow-contrib"] if tool == "contrib" else [])]
        own = [args.program, "optimize", original, "-o", optimized, *flags]
        opts_in = tool in ("contrib", "transformers") or bool(OPT_INS & set(args.flags))
        if not measured(peer_command(tool, original, optimized) if tool in PEERS else own):
            count = Count(fault="fails")
        elif fault := judge.fault(original, optimized, opt_in=opts_in):
            print(original.stem, tool, fault, sep="  ", file=sys.stderr)
            count = Count(fault=f"{counted(optimized, feeds[0]).cell()}, not the same")
        elif tool in PEERS:
            count = counted(optimized, feeds[0])
        else:
            told = json.loads(report.read_text())
            row[ORIGINAL].estimate = told["original"]["launches"]
            count = counted(optimized, feeds[0], told["optimized"]["launches"])
        row[COUNTED_TOOLS.get(tool, tool)] = count
        print(original.stem, tool, row[ORIGINAL].cell(), count.cell(), sep="  ", file=sys.stderr, flush=True)
    return row


def print_launches(names: list[str], args: argparse.Namespace) -> None:
    columns = [ORIGINAL, *(COUNTED_TOOLS.get(tool, tool) for tool in args.tools)]
    for precision in args.precisions:
        counts: Counts = {}
        for name in names:
            model = generated(name, args)
            chosen = in_float16(model) if precision == "float16" else model
            counts[name] = launch_row(chosen, args) if chosen else {ORIGINAL: Count(fault="cannot be converted")}
        print(f"Counts of launches + transfers, in {precision}:\n\n{launch_table(counts, columns)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"names, or the sets {', '.join(SETS)}")
    parser.add_argument("--tools", type=lambda text: text.split(","), help="which to run, separated by commas")
    parser.add_argument("--launches", action="store_true", help="count launches on the CUDA provider, and time nothing")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="for --launches")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--time-budget", type=float, default=60)
    parser.add_argument("--no-inputs", action="store_true", help="do not give Equigraph the models' real inputs")
    parser.add_argument("--flags", type=shlex.split, default=[], help="further flags for Equigraph, in one word")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the speed-ups")
    for name in ("--program", "--folder"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    models = args.models or ["counted" if args.launches else "deployed"]
    names = [name for given in models for name in SETS.get(given, given).split()]
    args.tools = args.tools or list(COUNTED_TOOLS if args.launches else TIMED_TOOLS)
    if args.launches:
        print_launches(names, args)
        return
    results: Results = {tool: {} for tool in args.tools}
    for name in names:
        for tool in args.tools:
            result = results[tool][name] = trial(generated(name, args), tool, args)
            print(name, tool, *result.cells().values(), sep="  ", file=sys.stderr, flush=True)
    print(tables(results))
    if args.chart:
        args.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
