"""Runs steps, each in processes of its own, within one time limit."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from tools.gpu_kit import journal


@dataclass(frozen=True)
class Step:
    """One line of the report."""

    name: str
    log: str
    share: int  # Of the time, against the other steps that run.
    command: list[str]
    is_pytest: bool = False
    skip: str = ""  # Why it cannot run here.
    variables: dict[str, str] = field(default_factory=dict)


def _call(command: list[str], variables: dict[str, str], log: TextIO, deadline: float) -> str:
    """Runs a command, and returns what went wrong, if anything."""
    print(f"\n$ {shlex.join(command)}", file=log, flush=True)
    try:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=log, stderr=log, process_group=0
        )
    except OSError as error:
        return str(error)
    try:
        status = process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        if process.poll() is None:  # The whole group: compute-sanitizer has a child.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return f"exit status {status}" if status else ""


def _call_pytest(step: Step, log: TextIO, deadline: float) -> str:
    """Starts pytest again after each case that ends its process."""
    with tempfile.NamedTemporaryFile("r") as notes:
        seconds = (deadline - time.monotonic()) / 2  # A hang leaves the other cases half.
        command = [*step.command, "--verbose", "--capture=no", "--no-summary"]
        command += ["-p", journal.__name__, f"--journal={notes.name}", f"--case-seconds={seconds}"]
        lost = 0
        while True:
            trouble = _call(command, step.variables, log, deadline)
            started = notes.read().splitlines()
            if not started or started[-1] == journal.FINISHED or time.monotonic() >= deadline:
                break
            print(f"\nLOST {started[-1]}: {trouble}", file=log)
            lost += 1
    return ", ".join(filter(None, [f"cases lost: {lost}" if lost else "", trouble]))


def run(steps: list[Step], folder: Path, seconds: float) -> Iterator[tuple[Step, str, float]]:
    """Yields each step with its verdict and its time, and appends its output to its log.

    A step may take all the time that the later ones do not need for their own shares.
    """
    shares = sum(step.share for step in steps if not step.skip)
    deadline = time.monotonic()
    for step in steps:
        if step.skip:
            yield step, f"skipped: {step.skip}", 0
            continue
        start = time.monotonic()
        deadline += seconds * step.share / shares
        with (folder / f"{step.log}.log").open("a") as log:
            if step.is_pytest:
                trouble = _call_pytest(step, log, deadline)
            else:
                trouble = _call(step.command, step.variables, log, deadline)
        yield step, f"FAILED: {trouble}" if trouble else "passed", time.monotonic() - start
