"""Ten varied real inputs for models of deployed.py and more_deployed.py: varied.py OUT_DIR NAME...

Each model must be in OUT_DIR already. Its inputs become <name>.varied0.npz to <name>.varied9.npz.
"""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path

import deployed
import numpy as np
import onnxruntime as ort
import scipy.signal
import skimage.data
from deployed import Feed, picture
from huggingface_hub import hf_hub_download

TEXTS = [
    deployed.PROSE,
    "Could you tell me whether the 7:45 ferry still runs on Sundays in winter?",
    "Fold the egg whites into the batter, and bake it for 25 minutes at 180 degrees. Let it cool before you cut it.",
    "The committee rejected the proposal, citing its cost and the lack of any study of its effect on traffic. " * 3,
    "def mean(values): return sum(values) / len(values)  # fails on an empty list",
    "I have never been so disappointed: the parcel came late, the box was crushed, and nobody answers the phone!",
    "Glaciers move because ice under pressure deforms slowly, and because meltwater lets them slide over rock. " * 2,
    "She opened the door, saw that the lamp was still burning, and knew that he had not gone to bed at all.",
    "Revenue rose 4.2% to $18.6 million in the third quarter, while operating costs fell for the second time.",
    "Take two tablets a day with water. Do not drive if you feel dizzy, and keep the packet away from children. " * 4,
]
PHRASES = [
    *deployed.PHONEMES,
    "ðə tɹˈeɪn lˈiːvz æt sˈɛvən tənˈaɪt.",  # noqa: RUF001
    "plˈiːz klˈoʊz ðə wˈɪndoʊ bɪfˈoːɹ juː ɡˈoʊ.",  # noqa: RUF001
    "wˌʌt tˈaɪm dˈʌz ðə mˈɑːɹkɪt ˈoʊpən?",  # noqa: RUF001
]
VOICES = [deployed.LJSPEECH, "en/en_US/john/medium/en_US-john-medium.onnx"]
PHOTOS = "chelsea astronaut coffee rocket camera immunohistochemistry coins hubble_deep_field moon brick"


def photos(height: int, width: int) -> list[np.ndarray]:
    return [picture(getattr(skimage.data, name)(), height, width) for name in PHOTOS.split()]


@functools.cache
def speeches() -> list[np.ndarray]:
    """At 16 kHz."""
    sounds = []
    for voice in VOICES:
        session = ort.InferenceSession(hf_hub_download("rhasspy/piper-voices", voice))
        sounds += [session.run(None, feed)[0].ravel() for feed in deployed.utterances(voice, PHRASES)]
    return [scipy.signal.resample_poly(sound, 320, 441).astype(np.float32) for sound in sounds]


def spectra() -> list[np.ndarray]:
    from transformers import WhisperFeatureExtractor

    return [WhisperFeatureExtractor()(x, sampling_rate=16000, return_tensors="np").input_features for x in speeches()]


def minilm(_: Path) -> list[Feed]:
    return [deployed.encoded([text] if index % 3 != 1 else [text, "Refund"]) for index, text in enumerate(TEXTS)]


def whisper_decoder(path: Path) -> list[Feed]:
    """A first step for every fourth sound, and a step with the cache for the others."""
    encoder = ort.InferenceSession(deployed.sources() / deployed.WHISPER / "encoder_model.onnx")
    feeds = []
    for index, spectrum in enumerate(spectra()):
        [states] = encoder.run(None, {"input_features": spectrum})
        feeds.append(deployed.decoder_steps(path, states, [440, 2425, 2555][index % 3])[index % 4 == 1])
    return feeds


def language_model(repository: str, path: Path) -> list[Feed]:
    """A prefill for every fourth text, and a decode step after the others."""
    return [deployed.decode_and_prefill(path, repository, text)[i % 4 == 1] for i, text in enumerate(TEXTS)]


def ocr_recognizer(_: Path) -> list[Feed]:
    page = skimage.data.page()
    strips = [page[top : top + 20, left:] for left in (0, 100) for top in (12, 46, 64, 82, 100)]
    return [{"x": picture(strip, 48, 320)} for strip in strips]


def pages(height: int, width: int) -> list[np.ndarray]:
    page, text = skimage.data.page(), skimage.data.text()
    parts = [page, text, page[:, 128:], page[:100], text[:, 200:], 255 - page, page[60:], text[50:], page[:, :250]]
    return [picture(part, height, width) for part in [*parts, 255 - text]]


def magika(path: Path) -> list[Feed]:
    own = "README.md CMakeLists.txt docs/images/report.png src/ir/graph.cpp src/render/assets/draw.js"
    own += " src/render/assets/page.html scripts/environment.sh"
    files = [json.__file__, sys.executable, str(path), *(str(Path(__file__).parents[2] / x) for x in own.split())]
    contents = [Path(file).read_bytes() for file in files]
    return [{"bytes": np.array([[*content[:1024], *content[-1024:]]], np.int32)} for content in contents]


MAKERS: dict[str, Callable[[Path], list[Feed]]] = {
    "minilm": minilm,
    "whisper_encoder": lambda _: [{"input_features": spectrum} for spectrum in spectra()],
    "whisper_decoder": whisper_decoder,
    "smollm2": functools.partial(language_model, deployed.SMOLLM),
    "ocr_recognizer": ocr_recognizer,
    "ocr_detector": lambda _: [{"x": page} for page in pages(320, 480)],
    "magika": magika,
    "piper": lambda _: deployed.utterances(VOICES[0], [*PHRASES, *(text[len(text) // 3 :] for text in PHRASES)]),
    "detr": lambda _: [{"pixel_values": image} for image in photos(320, 352)],
    "resnet18_float": lambda _: [{"input": image} for image in photos(224, 224)],
    "distilgpt2": functools.partial(language_model, "distilbert/distilgpt2"),
    "wav2vec2": lambda _: [{"input_values": sound[None]} for sound in speeches()],
    "ocr6_recognizer": ocr_recognizer,
    "page_orientation": lambda _: [{"x": np.rot90(x, i, (2, 3)).copy()} for i, x in enumerate(pages(224, 224))],
    "glyph_detector": lambda _: [{"images": 127.5 * (page + 1)} for page in pages(416, 416)],
}


def main() -> None:
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= MAKERS.keys():
        sys.exit(f"usage: {Path(sys.argv[0]).name} OUT_DIR NAME...\nnames: {' '.join(MAKERS)}")
    ort.set_default_logger_severity(3)
    for name in sys.argv[2:]:
        path = Path(sys.argv[1]) / f"{name}.onnx"
        for index, feed in enumerate(MAKERS[name](path)):
            np.savez(path.with_suffix(f".varied{index}.npz"), allow_pickle=False, **feed)


if __name__ == "__main__":
    main()
