"""A sentiment classifier with a public labelled set: sentiment.py OUT_DIR CORPORA.

It writes sentiment.onnx, ten inputs as sentiment.varied<N>.npz, and other sentences with their labels as
sentiment.labelled.json. CORPORA holds NLTK's data, and the packages are in deployed-environment.yml.
"""

import json
import random
import re
import sys
from pathlib import Path

import deployed
import numpy as np
from tokenizers import Tokenizer

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INPUTS, LABELLED = 10, 1000

path, corpus = Path(sys.argv[1]) / "sentiment.onnx", next(Path(sys.argv[2]).rglob("IntegratedPros.txt")).parent
deployed.from_optimum(REPOSITORY, "text-classification", "model.onnx", path)
tokenizer = Tokenizer.from_file(str(deployed.sources() / REPOSITORY / "tokenizer.json"))
sentences = [
    (text, label)
    for label, kind in enumerate(["Cons", "Pros"])
    for text in re.findall(f"<{kind}>(.+)</{kind}>", (corpus / f"Integrated{kind}.txt").read_text("latin-1"))
]
chosen = [(tokenizer.encode(text).ids, label) for text, label in random.Random(0).sample(sentences, INPUTS + LABELLED)]
for index, (ids, _) in enumerate(chosen[:INPUTS]):
    np.savez(path.with_suffix(f".varied{index}.npz"), input_ids=[ids], attention_mask=np.ones((1, len(ids)), np.int64))
path.with_suffix(".labelled.json").write_text(json.dumps(chosen[INPUTS:]))
