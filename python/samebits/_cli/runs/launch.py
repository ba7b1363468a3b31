"""`samebits run`: prepares the files and the environment, and then becomes Python.

So the program's arguments, tracebacks, exit status and signals are Python's own.
"""

import dataclasses
import importlib.util
import os
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from samebits._cli.runs import logs
from samebits._cli.runs.plan import Plan, given_rank
from samebits._core.errors import Error
from samebits._mode import inheritance


def python_command(program: list[str]) -> list[str]:
    """What runs a script or `-m module`, with Python's own options, as in `python -u -m`."""
    if program[0] != "-m" and not Path(program[0]).exists():
        raise Error(f"there is no script {program[0]}; give a Python file, or -m and a module")
    if importlib.util.find_spec("torch") is None:
        raise Error("torch is not installed")
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if before[-2:] != ["-m", "samebits"]:
        return [sys.executable, *program]
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise Error("Python's options -E, -I and -S would keep the mode from the program")
    return [sys.executable, *before[:-2], *program]


def _check_expected(plan: Plan, expect: str) -> None:
    """A damaged line is better found now than hours into the run."""
    every = logs.Log(Path(expect)).every
    if plan.last_step is not None and plan.last_step < every:
        raise Error(f"the run would stop before step {every}, which is the first in {expect}")
    counts = [sum(1 for _ in logs.Log(each.file(expect)).steps()) for each in logs.members(expect)]
    if not any(counts):
        raise Error(f"{expect} has no step to expect")
    for written in filter(None, (plan.log, plan.audit)):
        if Path(written).exists() and Path(written).samefile(expect):
            raise Error(f"{expect} cannot be both expected and written")


def _is_audit(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"samebits audit"' in file.read(64)


def _clear(name: str, kind: str) -> None:
    """Empties this rank's file, and renames what an earlier run has left to end in `.old`."""
    rank, is_ours = given_rank(), logs.is_log if kind == "a log" else _is_audit
    own = logs.Member(rank or 0).file(name)
    paths = [each.file(name) for each in logs.members(name) if rank in (None, each.rank)]
    old = [path for path in paths if path.is_file()]
    for path in old:
        if path.stat().st_size and not is_ours(path):  # Such as the script, if a name is missing.
            raise Error(f"{path} is not {kind}, and will not be overwritten")
    for path in old:
        if path.stat().st_size:
            path.replace(path.with_name(f"{path.name}.old"))
        else:
            path.unlink()
    own.write_bytes(b"")


def prepare(plan: Plan) -> dict[str, str]:
    """Checks the plan's files, clears those that it writes, and returns its environment."""
    if plan.expect is not None:
        _check_expected(plan, plan.expect)
    for name, kind in ((plan.log, "a log"), (plan.audit, "an audit")):
        if name is not None:
            _clear(name, kind)
    claims = tempfile.mkdtemp(prefix="samebits-") if plan.counts_steps else None
    environment = (
        os.environ | dataclasses.replace(plan, root=os.getpid(), claims=claims).variables()
    )
    if not environment.get("PYTHONHASHSEED", "").isdecimal():
        environment["PYTHONHASHSEED"] = "0"
    inheritance.tell_processes(environment, plan.strict)
    return environment


def run(plan: Plan, program: list[str]) -> NoReturn:
    """Replaces this process with the program."""
    command = python_command(program)
    os.execve(command[0], command, prepare(plan))
