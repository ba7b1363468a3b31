"""The command line."""

import argparse
import io
import re
import sys
from pathlib import Path
from typing import Any

from samebits._cli.runs.plan import Plan
from samebits._core.errors import Error
from samebits._core.runtime import info

_TROUBLE = 2

_RUN = """\
Runs a program as `python` does, with samebits enabled before its first import, on every thread
and in every Python process that it starts. It first seeds torch, NumPy and `random`, from the seed
and the rank, and fixes Python's hash seed. The program's own seeding then wins.

  samebits run --log a.jsonl train.py --epochs 3
  samebits run --expect a.jsonl train.py --epochs 3
  samebits run -m torch.distributed.run --nproc-per-node 2 train.py

A step is a call of any optimizer's `step`, counted from 1 in each process. The exit status is the
program's, or 1 if --expect is not met."""

_CHECK = """\
Runs a program several times under `samebits run`: as it is, with another libm, another number of
threads and each older instruction set, and without the GPU if it uses one. It compares the
parameters after each optimizer step, or the standard output if there is none. If the runs part,
it says where, and the likely causes. Each run must start afresh, and not from the last one's files.

The exit status is 0 if all agree, 1 if not, and 2 if the program fails."""

_DIFF = """\
Compares the bits of two checkpoints (safetensors, npy, npz, torch, or folders of them), of two
logs of `samebits run`, with those of their other ranks, or of two audits.

The exit status is 0 if they are the same, 1 if they differ, and 2 on trouble."""

_SELFTEST = """\
Checks every binding, instruction set and device against the golden table, and exits with 1 on a
mismatch."""


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise argparse.ArgumentTypeError(f"must be an integer from 0 to 2**32 - 1, got {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def _path(text: str) -> str:
    if not Path(text).name:
        raise argparse.ArgumentTypeError(f"must be the name of a file, got {text!r}")
    return str(Path(text).absolute())


def _program(options: argparse.Namespace) -> list[str]:
    if options.module:
        return ["-m", *options.module, *options.script]
    script: list[str] = options.script[options.script[:1] == ["--"] :]
    if not script or options.module is not None:
        raise Error("give a script, or -m and a module")
    return script


def _audited(options: argparse.Namespace) -> dict[str, Any]:
    """The part of a plan that says where to stop."""
    if options.audit is None:
        return {"last_step": options.steps}
    steps, file = options.audit
    match = re.fullmatch("([1-9][0-9]*)(?:-([1-9][0-9]*))?", steps)
    if match is None or (first := int(match[1])) > (last := int(match[2] or first)):
        raise Error(f"--audit takes a step, such as 18, or a range, such as 11-20, got {steps!r}")
    if options.steps or options.expect:
        raise Error("--audit stops the run itself, and takes neither --steps nor --expect")
    return {"audit": _path(file), "first_audited": first, "last_step": last}


def _run(options: argparse.Namespace) -> int:
    from samebits._cli.runs import launch

    if options.log_every and not options.log:
        raise Error("--log-every needs --log")
    plan = Plan(
        seed=options.seed,
        strict=not options.no_strict,
        log=options.log,
        every=options.log_every or 1,
        expect=options.expect,
        **_audited(options),
    )
    launch.run(plan, _program(options))


def _check(options: argparse.Namespace) -> int:
    from samebits._cli.runs.check import check

    flags = [f"--seed={options.seed}"]
    flags += ["--no-strict"] if options.no_strict else []
    flags += [f"--steps={options.steps}"] if options.steps else []
    return 0 if check(flags, _program(options)) else 1


def _diff(options: argparse.Namespace) -> int:
    from samebits._cli.diff import diff

    return diff(options.a, options.b, options.tensors)


def _info(options: argparse.Namespace) -> int:
    if options.cmake_dir:
        folder = Path(__file__).absolute().parents[1] / "lib/cmake/samebits"
        if not folder.is_dir():
            sys.exit(f"There is no {folder}: only the installed wheel has one.")
        print(folder)
        return 0
    for key, value in info().items():
        text = ", ".join(value) or "none" if isinstance(value, list) else value
        print(f"{key:<16}{text}")
    return 0


def _selftest(_: argparse.Namespace) -> int:
    from samebits._cli.selftest import selftest

    return 0 if selftest() else 1


def _add_program(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s [options] (script.py | -m module) [arguments ...]"
    add("--seed", type=_seed, default=0, metavar="N", help="the seed; by default 0")
    add("--no-strict", action="store_true", help="leave what is not covered to torch, and warn")
    add("--steps", type=_count, metavar="N", help="stop after step N")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    add("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _add_records(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "write a line after each step, with a fingerprint of each parameter; for a.jsonl, rank 1"
    add("--log", type=_path, metavar="FILE", help=f"{text} writes a.rank1.jsonl")
    add("--log-every", type=_count, metavar="N", help="log only every N-th step")
    add(
        "--expect",
        type=_path,
        metavar="FILE",
        help="stop at the first step that differs from a log",
    )
    text = (
        "record every operator of a step (18) or of several (11-20) for `samebits diff`, and stop"
    )
    add("--audit", nargs=2, metavar=("STEPS", "FILE"), help=text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "samebits",
        description="PyTorch programs with the same bits on every CPU and GPU.",
        epilog="`samebits COMMAND --help` says more.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(title="commands", dest="name", metavar="COMMAND")

    def command(function: Any, summary: str, description: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            function.__name__[1:],
            help=summary,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        added.set_defaults(command=function)
        return added

    def switch(owner: argparse.ArgumentParser, flag: str, text: str) -> None:
        """It may stand before its command too."""
        parser.add_argument(flag, action="store_true", help=argparse.SUPPRESS)
        owner.add_argument(flag, action="store_true", default=argparse.SUPPRESS, help=text)

    run = command(_run, "run a program, unedited, with the same bits everywhere", _RUN)
    _add_program(run)
    _add_records(run)
    _add_program(command(_check, "see whether a program gives one result", _CHECK))
    diff = command(_diff, "compare two checkpoints, logs or audits", _DIFF)
    diff.add_argument("a", metavar="A", help="a file or a folder")
    diff.add_argument("b", metavar="B", help="another, whose values are called expected")
    switch(diff, "--tensors", "let only tensors count, and not settings, paths or times")
    about = command(_info, "print what was detected", "Prints the version, the CPU and the GPUs.")
    switch(about, "--cmake-dir", "print only where CMake's find_package(samebits) should look")
    command(_selftest, "check this machine against the golden table", _SELFTEST)

    def refuse(message: str) -> Any:
        known = f"Give one of the commands {', '.join(commands.choices)}."
        text = known if "COMMAND" in message else message
        parser.exit(_TROUBLE, f"{parser.format_usage()}{text}\n")

    commands.required = True
    parser.error = refuse  # type: ignore[method-assign]
    return parser


def main() -> int:
    """The entry point of `samebits` and of `python -m samebits`, which returns the exit status."""
    options = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(options.command(options))
    except (Error, OSError, argparse.ArgumentTypeError) as error:
        print(f"{options.name}: {error}", file=sys.stderr)
        return _TROUBLE
