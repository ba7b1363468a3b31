"""Runs the trained GRU encoder and decoder of g2p-en 2.1.0 from Python and from C++.

tools/bazel run //examples/cc:g2p [-- WORD...]

Exits with 1 unless both give the same bits, and "activationist" the phonemes in g2p-en's README.
"""

import ast
import string
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from absl import app, flags
from torch import Tensor

import samebits

_CHECKPOINT = flags.DEFINE_string("checkpoint", None, "g2p-en's npz file.", required=True)
_SOURCE = flags.DEFINE_string("source", None, "Its g2p.py, for the phonemes.", required=True)
_PROGRAM = flags.DEFINE_string("program", None, "The C++ half.", required=True)

_KNOWN = {"activationist": "AE2 K T IH0 V EY1 SH AH0 N IH0 S T"}
_END_OF_WORD, _FIRST_LETTER = 2, 3
_START, _END = 2, 3
_MOST_PHONEMES = 20


def read_weights() -> dict[str, Tensor]:
    """The checkpoint as a state dict, whose encoder is a GRU and whose decoder a GRUCell."""
    keys = {"enc_emb": "letters.weight", "dec_emb": "phonemes.weight"}
    for short, kind in (("w", "weight"), ("b", "bias")):
        keys[f"fc_{short}"] = f"head.{kind}"
        for side in ("ih", "hh"):
            keys[f"enc_{short}_{side}"] = f"encoder.{kind}_{side}_l0"
            keys[f"dec_{short}_{side}"] = f"decoder.{kind}_{side}"
    with np.load(_CHECKPOINT.value) as arrays:
        return {key: torch.tensor(arrays[name]).contiguous() for name, key in keys.items()}


def read_phonemes() -> list[str]:
    """The names in the package's source, which is parsed and never run."""
    for node in ast.walk(ast.parse(Path(_SOURCE.value).read_bytes())):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "self.phonemes":
            lists = [each for each in ast.walk(node.value) if isinstance(each, ast.List)]
            return [name for each in lists for name in ast.literal_eval(each)]
    raise app.UsageError(f"{_SOURCE.value} has no list of phonemes.")


def decode(weights: dict[str, Tensor], letters: list[int]) -> Tensor:
    """The logits of each greedy step."""
    sizes = weights["letters.weight"].shape[1], weights["head.weight"].shape[1]
    encoder, decoder = samebits.nn.GRU(*sizes).freeze(), samebits.nn.GRUCell(*sizes).freeze()
    both = torch.nn.ModuleDict({"encoder": encoder, "decoder": decoder})
    both.load_state_dict({key: weights[key] for key in both.state_dict()})
    h = encoder(weights["letters.weight"][letters])[1][0]
    logits: list[Tensor] = []
    phoneme = _START
    while len(logits) < _MOST_PHONEMES and phoneme != _END:
        h = decoder(weights["phonemes.weight"][phoneme], h)
        logits.append(samebits.linear(h, weights["head.weight"], weights["head.bias"]))
        phoneme = int(logits[-1].argmax())
    return torch.stack(logits)


def main(argv: list[str]) -> int:
    """Prints each word's phonemes."""
    words = [word.lower() for word in argv[1:]] or list(_KNOWN)
    if not set("".join(words)) <= set(string.ascii_lowercase):
        raise app.UsageError("The model knows only the letters a to z.")
    weights, names = read_weights(), read_phonemes()
    passed = True
    with tempfile.NamedTemporaryFile() as file:
        file.write(safetensors.torch.save(weights))
        file.flush()
        for word in words:
            letters = [*(ord(each) - ord("a") + _FIRST_LETTER for each in word), _END_OF_WORD]
            logits = decode(weights, letters)
            numbers = " ".join(map(str, letters)).encode()
            from_cc = subprocess.check_output([_PROGRAM.value, file.name], input=numbers)
            same = from_cc == logits.numpy().tobytes()
            spoken = " ".join(names[each] for each in logits.argmax(1).tolist() if each != _END)
            print(f"{word}: {spoken}")
            print(f"  {logits.numel()} logits, {'the same bits' if same else 'DIFFERENT'} in C++")
            if word in _KNOWN:
                print(f"  g2p-en's README has {_KNOWN[word]}")
            passed = passed and same and _KNOWN.get(word, spoken) == spoken
    return 0 if passed else 1


if __name__ == "__main__":
    app.run(main)
