"""Files are kept working for good, and none is trusted."""

import re
import time
from pathlib import Path

import numpy as np
import pytest

import samebits
from samebits._core import native
from tests.program import stored, support
from tests.program.support import written

_MANUAL = Path("docs/model-format.md").read_text()
# Each operation's row starts with its parameters.
_OPERATIONS = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", _MANUAL, re.MULTILINE))


@pytest.mark.parametrize("name", stored.MODELS)
def test_released_files_give_the_eager_bits(name):
    loaded = samebits.load(stored.FOLDER / f"{name}.safetensors")
    for size in (6, 11):
        model, args = stored.build(name, size)
        support.assert_as_eager(loaded, model, *args)


def test_released_files_call_every_operation():
    notes = [support.header_of(path)["__metadata__"] for path in stored.FOLDER.iterdir()]
    text = "".join(each["samebits.program"] for each in notes)
    called = set(re.findall(r"^(?:[%\d ]+= )?(\w+)", text, re.MULTILINE))
    assert called - {"input", "output", "weight", "constant"} == set(_OPERATIONS)


def test_a_file_has_the_primitives_of_the_manual_with_their_parameters():
    for name, (signature, *_) in native.module().operators().items():
        if name not in _OPERATIONS:
            with pytest.raises(ValueError, match=f"there is no operation '{name}'"):
                native.module().check_program(name)
            continue
        native.module().check_program(name)
        parameters = re.findall(r"(\w+)[,)]", signature.split("->")[0])
        parameters = parameters[: -1 if parameters[-1] == "out" else None]
        assert ", ".join(parameters) == _OPERATIONS[name]


def test_the_manuals_example():
    program = re.search(r"```text\n(.*?)```", _MANUAL, re.DOTALL)[1]
    weights = {"weight": np.float32([[1, 2], [3, 4], [5, -6]]), "bias": np.float32([0, 1, 2])}
    assert written(program, weights)(np.float32([[1, 1]])).tolist() == [3, 8, 1]


_X = '%0 = input "x" "float32" [-1 3]\n'
_Y = '\noutput "output" "float32" [-1 -1] [0 1] %1'


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ({"format": "2"}, "from a newer samebits: its samebits.format is 2, .* knows up to 1"),
        ({"numerics": "2"}, "from a newer samebits: its samebits.numerics is 2"),
        ({"format": "1.0"}, "samebits.format must be a version number, got '1.0'"),
        ({"format": None}, "has no samebits.format; write it with samebits.export"),
    ],
)
def test_versions(notes, message):
    with pytest.raises(ValueError, match=f"^Model: .*{message}"):
        written("%0 = something new", **notes)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%2 = exp %0", "values must be numbered in order"),
        ("%1 = exp %1", "must be defined before it is used"),
        ("%1 exp %0", "must be followed by ="),
        ("%1 = reshape %0 [[3]]", "a number is malformed"),
        ("%1 = reshape %0 [3", "a name or a number is missing"),
        ("%1 = reshape %0 [99999999999999999999]", "out of range"),
        ("%1 = reshape %0 [" + "1 " * 17 + "]", "at most 16 items"),
        ("%1 = exp" + " %0" * 33, "at most 32 arguments"),
        ('%1 = cast %0 "float64\\"', "must end with its line"),
        ('%1 = cast %0 "' + "a" * 5000 + '"', "at most 4096 bytes"),
        ("%1 = exp\t%0", "no control character"),
        ("%1 = adam_step %0", "there is no operation 'adam_step'"),
        ("%1 = exp %0 %0", "exp takes at most 1 arguments"),
        ('%1 = _map "store $0;" "float32" %0 %0', "must not write in place"),
        ('%1 = weight "w"', "there is no key 'w'"),
        ('%1 = input "x" "float32" [2]', "there is another input 'x'"),
        ('%1 = constant "float8" 1', "float8"),
    ],
)
def test_a_malformed_line_is_refused_at_load(line, message):
    with pytest.raises(samebits.Error, match=rf"^Model: .*{message}.* \(line 2 of its program\)"):
        written(_X + line + _Y)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%1 = slice %0 1 2 2 1", "do not fit dim 1"),
        ("%1 = slice %0 1 0 2 9223372036854775807", "do not fit dim 1"),
        ("%1 = slice %0 1 -1 1 1", "do not fit dim 1"),
        ("%1 = reshape %0 [7]", "cannot become"),
        ("%1 = reshape %0 [-2 -3]", "negative size"),
        ("%1 = reshape %0 [%0]", "only integers"),
        ("%1 = permute %0 [1 1]", "is not an order"),
        ("%1 = expand %0 [4 3]", "cannot expand"),
        ("%1 = expand %0 [1000000000000 2 3]", "would pass the memory limit"),
        ("%1 = unfold %0 1 4 1", "do not fit dim 1"),
        ('%1 = bitcast %0 "float64"', "does not make whole elements"),
        ("%1 = put %0 %0 1 1 1", "do not fit dim 1"),
        ("%1 = arange 0 1000000000000 1 %0", "would pass the memory limit"),
        ('%1 = integer "add" "int64" %0 %0', "cannot take float32"),
        ('%1 = number "floor" 1e300', "does not fit an integer"),
        ("%1 = _select %0 1 1 true", "has 2 results, not 1"),
        ("%1 = size %0 0", "must be a tensor"),
        ('%1 = cast %0 "float64"', "must be float32, got float64"),
    ],
)
def test_a_bad_call_is_an_error(line, message):
    with pytest.raises(samebits.Error, match=f"^Model: .*{message}"):
        written(_X + line + _Y)(np.ones((2, 3), np.float32))


def test_outputs_share_memory_with_nothing():
    outputs = "".join(f'output "{i}" "float64" [2] [0] %{k}\n' for i, k in enumerate([0, 1, 2, 2]))
    program = '%0 = input "x" "float64" [2]\n%1 = weight "w"\n%2 = add %0 %1\n' + outputs
    model, x = written(program, {"w": np.ones(2)}), np.zeros(2)
    for _ in range(2):
        for each, value in zip(model(x), [0, 1, 1, 1], strict=True):
            assert each.tolist() == [value] * 2
            each += 5


def test_a_program_past_the_limit_is_refused_quickly():
    start = time.process_time()
    with pytest.raises(ValueError, match=r"at most 2\^18 lines"):
        written("require 1\n" * 5_000_000)
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ([3], TypeError, "path must be a string or a path"),
        (["no such file"], samebits.Error, "no such file: No such file"),
        ([__file__], ValueError, "may not be a safetensors file"),
        ([__file__, "tpu"], ValueError, "device must be 'cpu' or 'cuda'"),
    ],
)
def test_bad_arguments_of_load(args, error, message):
    with pytest.raises(error, match=message):
        samebits.load(*args)
