"""Prints what distilgpt2 samples on another thread, as it comes, and saves the logits.

Usage: stream.py FOLDER

It is an ordinary program, which does nothing to be reproducible.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors.torch
import torch
import transformers

MODEL = "distilbert/distilgpt2"

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
streamer = transformers.TextIteratorStreamer(tokenizer, timeout=600)
with ThreadPoolExecutor(1) as thread:
    generated = thread.submit(
        model.generate,
        **tokenizer("The keeper climbed the stairs at dusk,", return_tensors="pt"),
        streamer=streamer,
        max_new_tokens=20,
        do_sample=True,
        top_p=0.95,
        return_dict_in_generate=True,
        output_logits=True,
    )
    for text in streamer:
        print(text, end="", flush=True)
print()

output = generated.result()
Path(sys.argv[1]).mkdir(exist_ok=True)
results = {"tokens": output.sequences, "logits": torch.stack(output.logits)}
safetensors.torch.save_file(results, Path(sys.argv[1], "output.safetensors"))
