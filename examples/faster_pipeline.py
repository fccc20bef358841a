"""From a pipeline to a faster pipeline: faster_pipeline.py FOLDER SPEECH.npy...

FOLDER is Whisper as `optimum-cli export onnx -m openai/whisper-tiny FOLDER` writes it, and each SPEECH.npy holds
samples at 16 kHz. It needs optimum-onnx. $SECONDS_EACH is the time budget for each model.
"""

import os
import sys
import time

import equigraph
import numpy as np
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from transformers import AutoProcessor


def transcribe(folder: str, sounds: list[np.ndarray]) -> list[list[int]]:
    """Your own pipeline, which needs no change."""
    processor, model = AutoProcessor.from_pretrained(folder), ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    features = [processor(sound, sampling_rate=16000, return_tensors="pt").input_features for sound in sounds]
    start = time.perf_counter()
    tokens = [model.generate(each, language="en")[0].tolist() for each in features]
    print(
        f"{folder}: {time.perf_counter() - start:.2f} s",
        *processor.batch_decode(tokens, skip_special_tokens=True),
        sep="\n",
    )
    return tokens


folder, faster = sys.argv[1], sys.argv[1].rstrip("/") + "-fast"
sounds = [np.load(file) for file in sys.argv[2:]]

with equigraph.record("feeds"):
    before = transcribe(folder, sounds)
print(equigraph.optimize(folder, faster, inputs="feeds", time_budget=float(os.environ.get("SECONDS_EACH", 60))))
if transcribe(faster, sounds) != before:
    sys.exit("The tokens differ.")
print("The tokens are the same.")
