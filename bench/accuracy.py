"""Measure what --max-error does to a task's own accuracy, on a sentiment classifier, and print a table."""

import json
import subprocess
from pathlib import Path

import judge
import numpy as np
from benchmark import GENERATORS, python_of

from precision import Reference, lowered_file, own_cells, parse_arguments


def answers(model: Path, sentences: list[list[int]]) -> np.ndarray:
    session = judge.open_session(model, optimize=True, threads=0)
    feeds = ({"input_ids": [ids], "attention_mask": [[1] * len(ids)]} for ids in sentences)
    return np.array([session.run(None, feed)[0].argmax() for feed in feeds])


def main() -> None:
    args = parse_arguments(__doc__)
    original = args.folder / "sentiment.onnx"
    labelled = original.with_suffix(".labelled.json")
    if not labelled.exists():
        corpora = python_of(".env-labelled", GENERATORS / "labelled-environment.yml").parent.parent
        python = python_of(".env-deployed", GENERATORS / "deployed-environment.yml")
        subprocess.run([python, GENERATORS / "sentiment.py", args.folder, corpora], check=True)
    sentences, labels = map(list, zip(*json.loads(labelled.read_text()), strict=True))
    reference, before = Reference(original), answers(original, sentences)
    print("| Budget | Speed-up | Error, given | Error, further | Seconds | Accuracy | Answers changed |")
    print(
        "| --- | --: | --: | --: | --: | --: | --: |",
        f"| The original |  |  |  |  | {np.mean(before == labels):.1%} |  |",
        sep="\n",
    )
    for budget in args.budgets:
        _, cells = own_cells(reference, budget, args)
        after = answers(lowered_file(original, budget), sentences)
        changed = f"{np.sum(after != before)} of {len(labels)}"
        print(f"| {budget:.0%} | {' | '.join(cells)} | {np.mean(after == labels):.1%} | {changed} |", flush=True)


if __name__ == "__main__":
    main()
