"""Export models outside the 24: others.py OUT_DIR [NAME...].

`STUDIED` were profiled while the rules were written. `UNSEEN` were only ever measured, and `UNCOUNTED`, which have
dynamic axes, only had their launches counted. `PRETRAINED` are downloaded from Hugging Face, for weights whose ranges
are less kind than random ones.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import timm
import torch
import torchvision
import transformers
import zoo
from torch import Tensor, nn
from zoo import VOCAB, Spec, text, tv, vision

Makers = dict[str, Callable[[], Spec]]

ENCODER: dict[str, Any] = {
    "hidden_size": 384,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "intermediate_size": 1536,
}
TRANSLATOR = {"layers": 3, "attention_heads": 6, "ffn_dim": 1536}
DECODER: dict[str, Any] = {**ENCODER, "use_cache": False}


def from_timm(name: str, size: int = 224) -> Callable[[], Spec]:
    return lambda: vision(timm.create_model(name), size)


def language(kind: str, task: str, length: int, dynamo: bool = True, **sizes: Any) -> Callable[[], Spec]:
    def make() -> Spec:
        config = transformers.AutoConfig.for_model(kind, vocab_size=VOCAB, pad_token_id=1, **sizes)
        spec = text(getattr(transformers, f"AutoModel{task}").from_config(config), length)
        spec.dynamo = dynamo
        return spec

    return make


class WhisperEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    def forward(self, features: Tensor) -> Tensor:
        return self.encoder(features)[0]


def distilgpt2() -> Spec:
    return text(transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False), 64)


class Translator(nn.Module):
    """An encoder and its decoder."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in TRANSLATOR.items()}
        config = transformers.BartConfig(vocab_size=VOCAB, d_model=384, use_cache=False, **sizes)
        self.model = transformers.BartModel(config)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask, decoder_input_ids=decoder_input_ids)[0]


def translator() -> Spec:
    inputs = {**text(nn.Identity(), 24).inputs, "decoder_input_ids": torch.randint(VOCAB, (1, 9))}
    return Spec(Translator(), inputs, dynamo=True)


class Detector(nn.Module):
    """SSDLite's boxes and scores, before any are suppressed."""

    def __init__(self) -> None:
        super().__init__()
        self.model = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat(list(self.model.head(list(self.model.backbone(image).values())).values()), -1)


class ImageEncoder(nn.Module):
    def __init__(self, kind: str, **settings: Any) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **ENCODER, **settings))

    def forward(self, image: Tensor) -> Tensor:
        return self.model(image)[0]


def dynamic(make: Callable[[], Spec], dynamo: bool) -> Callable[[], Spec]:
    """With any batch, and any length of text. The exporter would fix a batch of 1."""

    def made() -> Spec:
        spec = make()
        lengths = {"input_ids": "sequence", "attention_mask": "sequence", "decoder_input_ids": "target"}
        axes = tuple({0: "batch"} | ({1: lengths[name]} if name in lengths else {}) for name in spec.inputs)
        return Spec(spec.module, {name: torch.cat([x, x]) for name, x in spec.inputs.items()}, dynamo, axes)

    return made


STUDIED: Makers = {
    "mobilenet_v3": lambda: tv("mobilenet_v3_large"),
    "regnet_y": lambda: tv("regnet_y_400mf"),
    "ghostnet": from_timm("ghostnet_100"),
    "mobilevit": from_timm("mobilevit_xxs", 256),
    "poolformer": from_timm("poolformer_s12"),
    "levit": from_timm("levit_128s"),
    "distilbert": language("distilbert", "", 128, dim=384, n_layers=4, n_heads=6, hidden_dim=1536),
    "t5_encoder": language("t5", "ForTextEncoding", 64, False, d_model=384, d_ff=1024, num_layers=4, num_heads=6),
    "gpt_neox": language("gpt_neox", "ForCausalLM", 64, **DECODER),
}
UNSEEN: Makers = {
    "mnasnet": lambda: tv("mnasnet1_0"),
    "regnet_x": lambda: tv("regnet_x_800mf"),
    "res2net": from_timm("res2net50_26w_4s"),
    "deit_small": from_timm("deit_small_patch16_224"),
    "pvt_v2": from_timm("pvt_v2_b0"),
    "xcit": from_timm("xcit_nano_12_p16_224"),
    "roberta_cls": language("roberta", "ForSequenceClassification", 128, **ENCODER),
    "albert": language("albert", "", 96, **ENCODER),
    "qwen2": language("qwen2", "ForCausalLM", 48, num_key_value_heads=2, **DECODER),
    "opt": language("opt", "ForCausalLM", 64, ffn_dim=1536, word_embed_proj_dim=384, **DECODER),
}
UNCOUNTED: Makers = {
    "xlm_roberta": dynamic(language("xlm-roberta", "", 24, **ENCODER), dynamo=True),
    "mpnet": dynamic(language("mpnet", "", 24, **ENCODER), dynamo=False),
    "electra": dynamic(language("electra", "", 24, **ENCODER), dynamo=True),
    "bart": dynamic(translator, dynamo=True),
    "dinov2": dynamic(lambda: vision(ImageEncoder("dinov2")), dynamo=True),
    "beit": dynamic(lambda: vision(ImageEncoder("beit", use_relative_position_bias=True)), dynamo=False),
    "cait": dynamic(from_timm("cait_xxs24_224"), dynamo=False),
    "ssdlite": dynamic(lambda: vision(Detector(), 320), dynamo=False),
}
PRETRAINED: Makers = {
    "pretrained_resnet50": lambda: vision(timm.create_model("resnet50.a1_in1k", pretrained=True)),
    "pretrained_distilgpt2": distilgpt2,
    "pretrained_whisper_encoder": lambda: Spec(WhisperEncoder(), {"features": torch.randn(1, 80, 3000)}, dynamo=True),
}


def save_feeds(spec: Spec, path: Path) -> None:
    """One example, and then two, of which a text's first is padded on the left and its second on the right."""
    pair: dict[str, Any] = {name: x.numpy().copy() for name, x in spec.inputs.items()}
    np.savez(path.with_suffix(".feed0.npz"), **{name: x[:1] for name, x in pair.items()})
    if "attention_mask" in pair:
        pair["attention_mask"][0, :5] = pair["attention_mask"][1, -7:] = 0
    np.savez(path.with_suffix(".feed1.npz"), **pair)


def export(name: str, path: Path) -> None:
    if name == "pretrained_minilm":
        shutil.copyfile(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    elif name in PRETRAINED:
        zoo.write(PRETRAINED[name](), path)
    elif name in UNCOUNTED:
        zoo.write(spec := zoo.seeded(UNCOUNTED[name]), path)
        save_feeds(spec, path)
    else:
        zoo.write(zoo.seeded({**STUDIED, **UNSEEN}[name]), path)


if __name__ == "__main__":
    zoo.main([*STUDIED, *UNSEEN, *UNCOUNTED, *PRETRAINED, "pretrained_minilm"], export)
