"""Finds the places in the kernels' source that the emulated GPU has not reached.

The emulator says what became of each shipped instruction, and a second compilation of the same
instructions says where in the source each is from. nvcc makes many copies of a place, by inlining,
unrolling and instantiating. Some are its own invention and can never run, so a place counts as
reached once any of its copies in the kernels of one name is.
"""

import collections
import itertools
import re
from typing import NamedTuple

# As in emulator.h.
_EXECUTED, _SKIPPED = 1, 2

_INSTRUCTION = re.compile(r"\s*(@!?%\w+\s+)?([a-z][\w.]*)\s*([^;]*);")
_OURS = re.compile(r"(?:^|/)(cuda|numerics|kernels)/(\w+\.(?:cu|cuh|h))$")


class Place(NamedTuple):
    kernel: str
    file: str
    line: int
    column: int
    text: str  # Of the whole line.
    lack: str = ""

    def __str__(self):
        return f"{self.file}:{self.line} {self.lack} in {self.kernel}: {self.text}"


class _Instruction(NamedTuple):
    ptx_line: int
    guarded: bool
    opcode: str
    target: int | None  # The index of the instruction that it branches to.
    place: Place | None  # None outside our own source.


def _short_name(mangled):
    """The last of the names that a function's mangled name opens with."""
    rest, name = mangled.removeprefix("_Z").removeprefix("N"), mangled
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
    return name


def _our_file(path):
    found = _OURS.search(path)
    if found is None or "/include/" in path:
        return None
    return f"{'' if found[1] == 'cuda' else 'cc/'}{found[1]}/{found[2]}"


def _instructions(ptx):
    files = {n: _our_file(path) for n, path in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
    source = {
        (_our_file(path), int(line)): text.strip()
        for path, line, text in re.findall(r"^//(\S+):(\d+) (.*)", ptx, re.MULTILINE)
    }
    found, labels, kernel, place = [], {}, "", None
    for number, text in enumerate(ptx.splitlines(), 1):
        if match := re.match(r"\s*\.loc\s+(\d+) (\d+) (\d+)", text):
            file, line = files[match[1]], int(match[2])
            place = Place(kernel, file, line, int(match[3]), source.get((file, line), ""))
            place = place if file and line else None
        elif match := re.match(r"[.\w ]*\.(?:entry|func)\s+(?:\(.*?\)\s*)?(\w+)", text):
            kernel, place = _short_name(match[1]), None
        elif match := re.match(r"(\$\w+):", text):
            labels[match[1]] = len(found)
        elif match := _INSTRUCTION.match(text):
            found.append(_Instruction(number, bool(match[1]), match[2], match[3].strip(), place))
    return [each._replace(target=labels.get(each.target)) for each in found]


def _chooses_a_division(code, index):
    """Whether a branch is nvcc's own, to a 32-bit division if both operands are short enough."""
    for start in (index + 1, code[index].target):
        straight = itertools.takewhile(lambda each: each.target is None, code[start : start + 3])
        if any(re.fullmatch(r"(div|rem)\.[su]64", each.opcode) for each in straight):
            return True
    return False


def _stretches(code):
    """Runs of instructions that share one fate. A guarded one, a branch or a return is alone."""
    alone = {
        i for i, x in enumerate(code) if x.guarded or x.target is not None or x.opcode == "ret"
    }
    targets = {x.target for x in code if x.target is not None}
    cuts = sorted({0, len(code), *alone, *(i + 1 for i in alone), *targets})
    stretches = [range(*pair) for pair in itertools.pairwise(cuts)]
    numbers = {start: number for number, start in enumerate(cuts)}
    shape = [
        {(code[i].guarded, code[i].opcode.split(".")[0], numbers.get(code[i].target)) for i in each}
        for each in stretches
    ]
    return stretches, shape


def _counterparts(ran, code):
    """What ran for each instruction. With -lineinfo, nvcc may group a stretch's loads otherwise."""
    (originals, shape), (stretches, other) = _stretches(ran), _stretches(code)
    assert shape == other, "-lineinfo has changed the code"
    for original, stretch in zip(originals, stretches, strict=True):
        yield from (ran[original[min(i, len(original) - 1)]] for i in range(len(stretch)))


def unreached(files):
    """The set of places that lack something, each with its `lack`.

    Args:
        files: For each PTX file, the text that the emulator ran, the same with places in it, and
            what `gpu.instruction_outcomes` has for it.
    """
    met = collections.defaultdict(bool)
    for shipped, located, outcomes in files:
        ran, code = _instructions(shipped), _instructions(located)
        for index, (original, each) in enumerate(zip(_counterparts(ran, code), code, strict=True)):
            outcome = outcomes.get(original.ptx_line)
            if each.place is None or outcome is None:
                continue
            met[each.place._replace(column=0), "never runs"] |= outcome != 0
            if outcome == 0 or each.target is None or _chooses_a_division(code, index):
                continue
            if each.guarded:
                met[each.place, "goes one way only"] |= outcome == _EXECUTED | _SKIPPED
            if each.target <= index:
                met[each.place, "never loops"] |= bool(outcome & _EXECUTED)
    return {place._replace(lack=lack) for (place, lack), is_met in met.items() if not is_met}
