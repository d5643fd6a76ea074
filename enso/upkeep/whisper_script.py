"""Whisper on a CPU. `enso voice install` copies this script into an environment of its own.

    python whisper_script.py download MODEL FOLDER
    python whisper_script.py convert FOLDER
    python whisper_script.py transcribe AUDIO

Enso never imports it, and it imports nothing of Enso.
"""

# mypy: disable-error-code="import-not-found"

import json
import os
import sys
from pathlib import Path
from typing import Any

MODEL = Path(__file__).with_name("model")
SETTINGS = ("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json")
WEIGHTS = "model.safetensors"


def download(name: str, folder: str) -> None:
    from huggingface_hub import hf_hub_download

    for file in (*SETTINGS, WEIGHTS):
        hf_hub_download(name, file, local_dir=folder)


def convert(folder: str) -> None:
    """Save a published model in CTranslate2's format, with 8-bit weights.

    CTranslate2's own converter needs PyTorch, which on Linux is several gigabytes.
    """
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file

    source = Path(folder)
    shape, generation, _, tokenizer = (
        json.loads((source / name).read_bytes()) for name in SETTINGS
    )
    if shape.get("model_type") != "whisper":
        raise ValueError("it is not a Whisper model")
    spec = WhisperSpec(
        shape["encoder_layers"],
        shape["encoder_attention_heads"],
        shape["decoder_layers"],
        shape["decoder_attention_heads"],
    )
    weights = _Weights(load_file(source / WEIGHTS))
    weights.fill_encoder(spec.encoder)
    weights.fill_decoder(spec.decoder)
    spec.register_vocabulary(_vocabulary(tokenizer, shape["vocab_size"]))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.validate()
    spec.optimize(quantization="int8")
    MODEL.mkdir()
    spec.save(str(MODEL))
    for name in ("preprocessor_config.json", "tokenizer.json"):
        (MODEL / name).write_bytes((source / name).read_bytes())


def _vocabulary(tokenizer: dict[str, Any], size: int) -> list[str]:
    """The tokens in the order of their ids. Older models leave out the timestamps at the end."""
    ids = tokenizer["model"]["vocab"]
    ids |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens: list[str] = sorted(ids, key=ids.get)
    return tokens + [f"<|{step * 0.02:.2f}|>" for step in range(size - len(tokens))]


class _Weights:
    """Copies tensors, by their published names, to their places in a CTranslate2 model."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        self._tensors = {name.removeprefix("model."): each for name, each in tensors.items()}

    def fill_encoder(self, encoder: Any) -> None:
        self._linear(encoder.conv1, "encoder.conv1")
        self._linear(encoder.conv2, "encoder.conv2")
        self._stack(encoder, "encoder")

    def fill_decoder(self, decoder: Any) -> None:
        decoder.embeddings.weight = self._tensors["decoder.embed_tokens.weight"]
        decoder.projection.weight = decoder.embeddings.weight
        self._stack(decoder, "decoder")
        for number, layer in enumerate(decoder.layer):
            name = f"decoder.layers.{number}.encoder_attn"
            query, key_and_value, output = layer.attention.linear
            self._linear(query, f"{name}.q_proj")
            self._linear(key_and_value, f"{name}.k_proj", f"{name}.v_proj")
            self._linear(output, f"{name}.out_proj")
            self._norm(layer.attention.layer_norm, f"{name}_layer_norm")

    def _stack(self, stack: Any, side: str) -> None:
        """Fill what the encoder and the decoder have in common."""
        stack.position_encodings.encodings = self._tensors[f"{side}.embed_positions.weight"]
        self._norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            inputs, output = layer.self_attention.linear
            self._linear(inputs, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
            self._linear(output, f"{name}.self_attn.out_proj")
            self._norm(layer.self_attention.layer_norm, f"{name}.self_attn_layer_norm")
            self._linear(layer.ffn.linear_0, f"{name}.fc1")
            self._linear(layer.ffn.linear_1, f"{name}.fc2")
            self._norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")

    def _linear(self, target: Any, *names: str) -> None:
        """Fill one layer from these, stacked. Whisper's key projections have no bias."""
        import numpy

        weights = [self._tensors[f"{name}.weight"] for name in names]
        biases = [
            self._tensors.get(f"{name}.bias", numpy.zeros(len(weight), weight.dtype))
            for name, weight in zip(names, weights, strict=True)
        ]
        target.weight = numpy.concatenate(weights)
        target.bias = numpy.concatenate(biases)

    def _norm(self, target: Any, name: str) -> None:
        target.gamma = self._tensors[f"{name}.weight"]
        target.beta = self._tensors[f"{name}.bias"]


def transcribe(audio: str) -> None:
    from faster_whisper import WhisperModel

    # Its threads spin while they wait, so on a small machine it leaves a core to the others.
    threads = max(1, (os.cpu_count() or 1) // 2)
    whisper = WhisperModel(str(MODEL), device="cpu", compute_type="int8", cpu_threads=threads)
    # Whisper invents words for silence, so that is cut out first.
    segments, _ = whisper.transcribe(audio, vad_filter=True)
    words = "".join(segment.text for segment in segments)
    sys.stdout.buffer.write(words.strip().encode())


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    try:
        globals()[command](*arguments)
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or repr(error))
