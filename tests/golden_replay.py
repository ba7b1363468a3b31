"""Checks the golden table against a build of //tests:replay, which may be for another machine.

tools/bazel run //tests:golden_replay -- [EMULATOR…] PATH/TO/replay
"""

import ctypes
import struct
import subprocess
import sys

import numpy as np
from numpy.lib.array_utils import byte_bounds

from samebits import _catalogue
from samebits._cli.selftest import mismatches
from samebits._core import dtypes


def _integers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _text(text):
    return _integers(len(text)) + text.encode()


def _dims(values):
    return _integers(len(values), *values)


def _encode(value):
    match value:
        case None:
            return _integers(0)
        case np.generic():
            return _encode(np.asarray(value))
        case np.ndarray():
            low, high = byte_bounds(value) if value.size else (value.ctypes.data,) * 2
            strides = [stride // value.itemsize for stride in value.strides]
            form = _text(dtypes.name_of(value.dtype)) + _dims(value.shape) + _dims(strides)
            place = _integers(low % 16, value.ctypes.data - low, high - low)
            return _integers(1) + form + place + ctypes.string_at(low, high - low)
        case bool():
            return _integers(2, value)
        case int() if -(2**63) <= value < 2**63:
            return _integers(3, value)
        case int():
            return _integers(7) + value.to_bytes(16, "little", signed=True)
        case float():
            return _integers(4) + struct.pack("<d", value)
        case tuple() | list():
            return _integers(5) + _dims(value)
    return _integers(6) + _text(value)


class Replay:
    def __init__(self, process):
        self._process = process
        self.isas = self._bytes().decode().split()

    def run(self, case, isa, threads):
        arguments = case.arguments()
        header = _text(isa) + _integers(threads) + _text(case.operator) + _integers(len(arguments))
        self._process.stdin.write(header + b"".join(map(_encode, arguments)))
        self._process.stdin.flush()
        try:
            results = tuple(self._value() for _ in range(self._integer()))
        except struct.error:
            sys.exit(f"replay stopped at {case.name}, on {isa} with {threads} threads")
        return results[0] if len(results) == 1 else results

    def _integer(self):
        return struct.unpack("<q", self._process.stdout.read(8))[0]

    def _bytes(self):
        return self._process.stdout.read(self._integer())

    def _dims(self):
        return tuple(self._integer() for _ in range(self._integer()))

    def _array(self):
        dtype, shape = self._bytes().decode(), self._dims()
        return np.frombuffer(self._bytes(), dtypes.for_numpy(dtype)).reshape(shape)

    def _value(self):
        return [
            lambda: None,
            self._array,
            lambda: bool(self._integer()),
            self._integer,
            lambda: struct.unpack("<d", self._process.stdout.read(8))[0],
            self._dims,
            lambda: self._bytes().decode(),
            lambda: int.from_bytes(self._process.stdout.read(16), "little", signed=True),
        ][self._integer()]()


def main(command):
    cases = [case for case in _catalogue.cases() if not case.sparse]
    failed = 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        replay = Replay(process)
        for isa in replay.isas:
            wrong = mismatches(lambda case, isa=isa: replay.run(case, isa, threads=3), cases)
            print(f"{isa}: {len(cases) - len(wrong)} of {len(cases)} match", *wrong, sep="\n  ")
            failed += len(wrong)
    if process.returncode:
        print(f"replay exited with {process.returncode}")
    return 1 if failed or process.returncode else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
