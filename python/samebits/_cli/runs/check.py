"""`samebits check`: runs a program under several settings, and says whether the runs agree."""

import dataclasses
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from samebits._cli.runs import comparing, launch, logs, settings
from samebits._cli.runs.settings import Setting
from samebits._core.errors import Error

_LAST_LINES = 20
_LONGEST_QUOTE = 200


@dataclasses.dataclass(frozen=True)
class _Run:
    """One that has ended, with its log, its output and its errors in a folder."""

    setting: Setting
    folder: Path
    status: int

    @property
    def log(self) -> Path:
        return self.folder / "log.jsonl"

    def lines(self, stream: str) -> Iterator[bytes]:
        with (self.folder / stream).open("rb") as file:
            yield from file

    def errors(self) -> list[str]:
        return [line.decode(errors="replace").rstrip() for line in self.lines("errors")]

    def failure(self) -> Error:
        ending = f"signal {-self.status}" if self.status < 0 else f"status {self.status}"
        text = f"the program ended with {ending} in the run '{self.setting.name}'"
        return Error("\n  ".join([text, *self.errors()[-_LAST_LINES:]]))

    def count_steps(self) -> int:
        files = (member.file(self.log) for member in logs.members(self.log))
        return sum(1 for file in files for _ in logs.Log(file).steps())


def _run(command: list[str], setting: Setting, scratch: str, options: list[str]) -> _Run:
    print(f"{setting.name:<26}", end="", flush=True)
    run = _Run(setting, Path(tempfile.mkdtemp(dir=scratch)), 0)
    start = time.monotonic()
    with (run.folder / "output").open("wb") as output, (run.folder / "errors").open("wb") as errors:
        status = subprocess.call(
            [*command, "--log", str(run.log), *options],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=os.environ | setting.variables,
        )
    print(f"{time.monotonic() - start:7.1f} s   ", end="", flush=True)
    return dataclasses.replace(run, status=status)


def _quoted(line: bytes | None, start: int) -> str:
    if line is None:
        return "nothing"
    text = line[start : start + _LONGEST_QUOTE].decode(errors="replace").removesuffix("\n")
    return "..." * bool(start) + repr(text)


def _in_outputs(first: _Run, other: _Run) -> str | None:
    pairs = itertools.zip_longest(first.lines("output"), other.lines("output"))
    for number, (a, b) in enumerate(pairs, 1):
        if a != b:
            columns = enumerate(itertools.zip_longest(a or b"", b or b""))
            start = max(next(i for i, (x, y) in columns if x != y) - _LONGEST_QUOTE // 2, 0)
            return (
                f"the runs part at line {number} of their output:"
                f" {_quoted(a, start)} against {_quoted(b, start)}"
            )
    return None


def _parting(first: _Run, other: _Run, has_steps: bool) -> str | None:
    """Where a run parts from the first, if it does. Raises if it has merely failed."""
    names = f"the run '{first.setting.name}'", f"the run '{other.setting.name}'"
    parting = comparing.compare_runs(first.log, other.log, names).parting
    if parting is not None and not parting.is_an_end:
        return f"{parting.report}\n{parting.advice()}"
    has_crashed = other.status != 1 or any(line.startswith("Traceback") for line in other.errors())
    if other.status and (parting is None or has_crashed or other.count_steps() == 0):
        raise other.failure()
    if parting is not None:  # It has ended early, and --expect has given it a status.
        return "\n  ".join([parting.report, *other.errors()[-_LAST_LINES:]])
    return None if has_steps else _in_outputs(first, other)


def _gaps(run: _Run) -> list[str]:
    """Those that --no-strict has let through."""
    warnings = (line.partition("UserWarning: reproducible: ")[2] for line in run.errors())
    return list(dict.fromkeys(each.partition(". torch runs it")[0] for each in warnings if each))


def _explain(partings: list[tuple[Setting, str]]) -> None:
    # If the program varies by itself, the other runs prove nothing.
    for setting, parting in [each for each in partings if each[0] is settings.AGAIN] or partings:
        print(f"\n{setting.name}: {parting}\nlikely cause: {setting.cause}")
        if setting.variables:
            print(f"to repeat it: {setting.command()}")


def _verdict(first: _Run, run: _Run, has_steps: bool) -> tuple[str, str | None]:
    """The end of a run's row, and where it parts from the first."""
    try:
        parting = _parting(first, run, has_steps)
    except Error:
        if run.setting is settings.WITHOUT_GPU:
            return "skipped: the program fails", None
        print("failed")
        raise
    return "differs" if parting else "the same", parting


def check_with(command: list[str], options: list[str], scratch: str) -> bool:
    """Does the work of `check`, given the command that stands for `samebits run`."""
    first = _run(command, settings.AS_IT_IS, scratch, options)
    steps, lines = first.count_steps(), sum(1 for _ in first.lines("output"))
    evidence = f"{steps} steps" if steps else f"{lines} lines of output"
    print("failed" if first.status else evidence)
    if first.status:
        raise first.failure()
    if not steps and not lines:
        raise Error(
            "the program took no optimizer's step and printed nothing, so there is nothing to"
            " compare; print samebits.fingerprint of its results"
        )
    if steps:  # So that a run stops where it parts.
        options = ["--expect", str(first.log), *options]

    partings: list[tuple[Setting, str]] = []
    waiting = list(settings.others(logs.Log(first.log).header))
    while waiting:
        setting = waiting.pop(0)
        verdict, parting = _verdict(first, _run(command, setting, scratch, options), steps > 0)
        print(verdict)
        if parting is not None:
            partings.append((setting, parting))
            if setting is settings.AGAIN:
                break
            if len(partings) == 1:
                waiting.insert(0, settings.AGAIN)

    _explain(partings)
    if gaps := _gaps(first):
        print("\nthese were left to stock torch, whose results vary:", *gaps, sep="\n  ")
    print("\nnot reproducible" if partings else f"\nthe runs agree, in {evidence}")
    if not steps and not partings:
        print("printing rounds numbers: print samebits.fingerprint of a result to compare its bits")
    return not partings


def check(options: list[str], program: list[str]) -> bool:
    """Prints a row for each run and then the verdict, given the options of `samebits run`."""
    python = launch.python_command(program)[: -len(program)]
    with tempfile.TemporaryDirectory(prefix="samebits-") as scratch:
        return check_with([*python, "-m", "samebits", "run"], [*options, *program], scratch)
