"""Runs the command, in a process of its own or in this one, and writes logs by hand."""

import contextlib
import io
import json
import subprocess
import sys
import textwrap
from unittest import mock

from samebits._cli.main import main

COMMAND = [sys.executable, "-m", "samebits"]


def samebits_command(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def in_this_process(*arguments):
    """The exit status and all that is printed, for a command that starts no program."""
    text = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["samebits", *map(str, arguments)]),
        mock.patch("os.execve", side_effect=AssertionError("it would start the program")),
        contextlib.redirect_stdout(text),
        contextlib.redirect_stderr(text),
    ):
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
    return status, text.getvalue()


def write_script(path, source):
    path.write_text(textwrap.dedent(source))
    return path


def read_log(path):
    header, *steps = map(json.loads, path.read_text().splitlines())
    return header, steps


def write_log(path, steps, parts_at=None, every=1, names=("weight", "bias"), **header):
    """From the step `parts_at` on, the last parameter has another fingerprint."""
    lines = [{"format": "samebits log", "version": 1, "every": every, **header}]
    for step in range(every, steps + 1, every):
        parameters = dict.fromkeys(names, f"{step:016x}")
        if parts_at and step >= parts_at:
            parameters[names[-1]] = "f" * 16
        lines.append({"step": step, "optimizer": "SGD", "parameters": parameters})
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
