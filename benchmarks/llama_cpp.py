"""llama.cpp as a peer. It runs in a process of its own, since it brings its own OpenMP and BLAS."""

import json
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

KINDS = ("float32", "float16", "bfloat16")


def write(model: Any, kind: str, path: Path) -> None:
    """Writes a Llama of transformers as a GGUF file, with no tokenizer."""
    import gguf

    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().to(getattr(torch, kind if parameter.ndim == 2 else "float32"))
        if "q_proj" in name or "k_proj" in name:  # It rotates neighbours, not a head's two halves.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        raw = gguf.GGMLQuantizationType.BF16 if weight.dtype == torch.bfloat16 else None
        array = (weight if raw is None else weight.view(torch.int16)).numpy()
        writer.add_tensor(names.get_name(name, (".weight",)), array, raw_dtype=raw)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def start(path: Path, prompt: list[int], later: list[int]) -> Callable[[], Tensor]:
    """What gives the last logits of `later`, an id at a time, or else of the prompt."""
    from tools.provision import provision

    library = provision("llama_cpp") / "lib/libllama.so"
    task = json.dumps([str(library), str(path), torch.get_num_threads(), prompt, later])
    command = [sys.executable, str(Path(__file__).with_name("llama_worker.py")), task]
    worker: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run() -> Tensor:
        worker.send_signal(signal.SIGCONT)
        worker.stdin.write(b"\n")
        worker.stdin.flush()
        logits = worker.stdout.read(int(worker.stdout.readline()))
        worker.send_signal(signal.SIGSTOP)  # Or its threads would spin through the next turn.
        return torch.frombuffer(bytearray(logits), dtype=torch.float32)

    weakref.finalize(run, worker.kill)
    return run
