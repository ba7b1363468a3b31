"""The checks of real_models.py on pretrained models for images and sound."""

import copy
import json
import re
from pathlib import Path

import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

import samebits
from tests.bits import assert_same

# How each fingerprint starts, with the pinned torch and transformers.
EXPECTED = {
    "ResNet-50 logits": "6b79a79b0470ecdc",
    "ResNet-50 after 10 steps": "73a8bcdf571bf865",
    "ViT logits": "107ffec9eb5b29a6",
    "DETR detections": "3d91d5efedabdd21",
    "Whisper transcription": "a70862118d87fa71",
}

_SAID = "The ship came home in the morning."
_PHONEMES = "ðə ʃˈɪp kˈeɪm hˈoʊm ɪnðə mˈɔːɹnɪŋ."

_TIMM_NAMES = [
    (r"model\.conv1\.", "model.embedder.embedder.convolution."),
    (r"model\.bn1\.", "model.embedder.embedder.normalization."),
    (r"model\.layer(\d)\.", lambda found: f"model.encoder.stages.{int(found[1]) - 1}.layers."),
    (r"\.conv(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.normalization."),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
]


@samebits.reproducible()
def _load(kind, name):
    return kind.from_pretrained(name)


@samebits.reproducible()
def _images(count, size):
    """Smooth colours with some grain. The hub's processors would bring NumPy's arithmetic."""
    torch.manual_seed(0)
    smooth = functional.interpolate(torch.randn(count, 3, 7, 7), size, mode="bicubic")
    return smooth + 0.1 * torch.randn_like(smooth)


@torch.no_grad()
def _outputs(model, run, x):
    """In the mode. They are the same alone, and near float64 as stock torch's float32 is."""
    with samebits.reproducible():
        ours = run(model, x)
        assert_same(run(model, x[:1]), ours[:1])
    exact = run(copy.deepcopy(model).double(), x[:1].double())
    errors = [(each - exact).abs().max().item() for each in (ours[:1], run(model, x[:1]))]
    assert errors[0] <= 3 * errors[1], errors
    return ours


def _logits(model, x):
    return model(x).logits


def _classifiers():
    kind = transformers.AutoModelForImageClassification
    model = _load(kind, "microsoft/resnet-50")
    yield "ResNet-50 logits", _outputs(model, _logits, _images(2, 224))
    x, labels, losses = _images(4, 64), torch.arange(4), []
    with samebits.reproducible():
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-3)
        for _ in range(10):
            loss = model(x, labels=labels).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert losses[-1] < losses[0] / 2, losses
    yield "ResNet-50 after 10 steps", model.state_dict()
    yield (
        "ViT logits",
        _outputs(_load(kind, "google/vit-base-patch16-224"), _logits, _images(2, 224)),
    )


def _detections(model, x):
    found = model(x)
    return torch.cat([found.logits, found.pred_boxes], -1)


def _detector():
    """The hub's copy names its backbone's weights as timm does, which is not among our packages."""
    name = "facebook/detr-resnet-50"
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    weights = {}
    for key, weight in load_file(hf_hub_download(name, "model.safetensors")).items():
        for old, new in _TIMM_NAMES:
            key = re.sub(old, new, key)
        weights[key] = weight
    with samebits.reproducible():
        model, report = transformers.DetrForObjectDetection.from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True
        )
    assert not report["missing_keys"], report
    return model


def _speech():
    """A synthetic voice says _SAID, at 16 kHz. The bits of that vary, and its words do not."""
    path = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, options = (hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
    options = json.loads(Path(options).read_bytes())
    ids = [options["phoneme_id_map"][each][0] for each in "_".join(f"^{_PHONEMES}$")]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": [0.0, 1.0, 0.0]}
    (sound,) = onnxruntime.InferenceSession(voice).run(None, inputs)
    scale = 16000 / options["audio"]["sample_rate"]
    sound = torch.from_numpy(sound).view(1, 1, -1)
    return functional.interpolate(sound, scale_factor=scale, mode="linear").flatten().numpy()


def _transcription():
    name = "openai/whisper-tiny"
    model = _load(transformers.WhisperForConditionalGeneration, name)
    processor = transformers.AutoProcessor.from_pretrained(name)
    heard = processor(_speech(), sampling_rate=16000, return_tensors="pt").input_features
    with samebits.reproducible():
        tokens = model.generate(heard, language="en")
    text = processor.decode(tokens[0], skip_special_tokens=True)
    assert text.strip() == _SAID, text
    # A spectrogram whose bits do not vary.
    noise = _images(1, (80, 3000))[:, 0] / 2
    return tokens, _outputs(
        model, lambda model, x: model(x, decoder_input_ids=tokens).logits, noise
    )


def checks():
    """Each name with its result."""
    yield from _classifiers()
    yield "DETR detections", _outputs(_detector(), _detections, _images(2, (160, 224)))
    yield "Whisper transcription", _transcription()
