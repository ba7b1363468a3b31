"""Runs llama.cpp once for each line of its input, and answers with a size and the logits."""

import ctypes
import json
import sys
from ctypes import c_int32, c_void_p
from typing import Any


class _Opaque(ctypes.Structure):
    """Room for any struct that is passed on unread. It goes by memory, as they do."""

    _fields_ = (("words", ctypes.c_int64 * 128),)


def _main(library: str, path: str, threads: int, prompt: list[int], later: list[int]) -> None:
    functions = ctypes.CDLL(library)

    def call(name: str, *arguments: Any, gives: Any = c_int32) -> Any:
        function = functions[f"llama_{name}"]
        function.restype = gives
        return function(*arguments)

    silence = ctypes.CFUNCTYPE(None)(lambda: None)
    call("log_set", silence, None)
    call("backend_init")
    options = call("model_default_params", gives=_Opaque)
    model = c_void_p(call("model_load_from_file", path.encode(), options, gives=c_void_p))
    options = call("context_default_params", gives=_Opaque)
    context = c_void_p(call("init_from_model", model, options, gives=c_void_p))
    call("set_n_threads", context, threads, threads)
    memory = c_void_p(call("get_memory", context, gives=c_void_p))
    size = 4 * call("vocab_n_tokens", c_void_p(call("model_get_vocab", model, gives=c_void_p)))

    def decode(ids: list[int]) -> None:
        array = (c_int32 * len(ids))(*ids)
        if call("decode", context, call("batch_get_one", array, len(ids), gives=_Opaque)):
            sys.exit("llama.cpp could not decode")

    decode(prompt)
    for _ in sys.stdin:
        call("memory_seq_rm", memory, 0, len(prompt) if later else 0, -1)
        for ids in [[each] for each in later] or [prompt]:
            decode(ids)
        logits = ctypes.string_at(call("get_logits_ith", context, -1, gives=c_void_p), size)
        sys.stdout.buffer.write(b"%d\n%s" % (size, logits))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
