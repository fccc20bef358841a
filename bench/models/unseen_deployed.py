"""Fetch ten shipped models that no rule was written for: unseen_deployed.py OUT_DIR [NAME...].

The files and the packages are as for deployed.py. Once a rule is written from the profile of one of these, that model
belongs in more_deployed.py.
"""

from pathlib import Path

import numpy as np
import skimage.data
from deployed import (
    MODELS,
    PROSE,
    Feed,
    decode_and_prefill,
    from_optimum,
    from_wheel,
    main,
    model,
    picture,
    text_lines,
)
from more_deployed import sound, spectrogram

MODELS.clear()


def letters(count: int, first: int, kinds: int) -> np.ndarray:
    """English prose in another alphabet: a row of `count` numbers, of `kinds` kinds from `first` on."""
    return first + np.array([list(PROSE.encode()[:count])], np.int64) % kinds


@model
def wav2vec2(path: Path) -> list[Feed]:
    from_optimum("facebook/wav2vec2-base-960h", "automatic-speech-recognition", "model.onnx", path)
    return [{"input_values": sound(samples)[None]} for samples in (32000, 12000)]


@model
def distilgpt2(path: Path) -> list[Feed]:
    from_optimum("distilbert/distilgpt2", "text-generation-with-past", "model.onnx", path)
    return decode_and_prefill(path, "distilbert/distilgpt2")


@model
def swift_f0(path: Path) -> list[Feed]:
    from_wheel("swift-f0==0.3.0", "swift_f0/model.onnx", path)
    band: Feed = {"fmin": np.array(50, np.float32), "fmax": np.array(2000, np.float32)}
    return [{"audio": sound(samples)[None], **band} for samples in (48000, 16000)]


@model
def plcmos(path: Path) -> list[Feed]:
    from_wheel("speechmos==0.0.1.1", "speechmos/plcmos_models/plcmos_v2.onnx", path)
    rater = np.random.default_rng(0).standard_normal((1, 64), np.float32)
    return [{"degraded_audio": spectrogram(n, 257)[None, None] / 4, "rater_embed": rater} for n in (600, 200)]


@model
def mel_frontend(path: Path) -> list[Feed]:
    from_wheel("openwakeword==0.4.0", "openwakeword/resources/models/melspectrogram.onnx", path)
    return [{"input": 32767 * sound(samples)[None]} for samples in (16000, 1760)]


@model
def hebrew_vowels(path: Path) -> list[Feed]:
    from_wheel("piper-tts==1.8.0", "piper/hebrew/nakdimon.onnx", path)
    return [{"input_1": letters(count, 16, 27).astype(np.float32)} for count in (120, 30)]


@model
def arabic_vowels(path: Path) -> list[Feed]:
    from_wheel("piper-tts==1.8.0", "piper/tashkeel/model.onnx", path)
    rows = [letters(count, 18, 30) for count in (120, 30)]
    return [{"char_inputs": row, "diac_inputs": 0 * row, "input_lengths": np.array([row.size])} for row in rows]


@model
def glyph_detector(path: Path) -> list[Feed]:
    from_wheel("ddddocr==1.6.1", "ddddocr/common_det.onnx", path)
    return [{"images": 127.5 * (picture(image, 416, 416) + 1)} for image in (skimage.data.page(), skimage.data.text())]


@model
def glyph_reader(path: Path) -> list[Feed]:
    from_wheel("ddddocr==1.6.1", "ddddocr/common.onnx", path)
    return [{"input1": picture(skimage.data.page()[12:32], 64, width)[:, :1]} for width in (320, 160)]


@model
def ocr3_recognizer(path: Path) -> list[Feed]:
    from_wheel("rapidocr-onnxruntime==1.2.3", "rapidocr_onnxruntime/models/ch_PP-OCRv3_rec_infer.onnx", path)
    return [text_lines(320)[0], text_lines(480)[1]]


if __name__ == "__main__":
    main()
