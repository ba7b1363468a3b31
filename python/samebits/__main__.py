"""The command line.

python -m samebits info      prints what was detected
python -m samebits info --cmake-dir
                             prints where CMake's find_package(samebits) should look
python -m samebits selftest  checks every binding, instruction set and device against the golden
                             table, and exits with 1 on a mismatch
python -m samebits diff A B  compares the bits of two checkpoints (safetensors, npy, npz, torch, or
                             folders of them) or two audits, and exits with 0 if they are the same,
                             1 if they differ, or 2 on trouble
python -m samebits diff --tensors A B
                             the same, where only tensors count, and not settings, paths or times
"""

import io
import sys
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

import samebits

_CMAKE_DIR = flags.DEFINE_bool("cmake-dir", False, "With info, print only the CMake files' folder.")
_TENSORS = flags.DEFINE_bool("tensors", False, "With diff, let only tensors and arrays count.")


def _info() -> int:
    if _CMAKE_DIR.value:
        folder = Path(__file__).absolute().parent / "lib/cmake/samebits"
        if not folder.is_dir():
            raise app.UsageError(f"There is no {folder}: only the installed wheel has one.")
        print(folder)
        return 0
    for key, value in samebits.info().items():
        text = ", ".join(value) or "none" if isinstance(value, list) else value
        print(f"{key:<16}{text}")
    return 0


def _selftest() -> int:
    from samebits._cli.selftest import selftest

    return 0 if selftest() else 1


def _diff(a: str, b: str) -> int:
    from samebits._cli.diff import diff

    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    return diff(a, b, _TENSORS.value)


# Each command, with the names of its arguments.
_COMMANDS: dict[str, tuple[Callable[..., int], tuple[str, ...]]] = {
    "info": (_info, ()),
    "selftest": (_selftest, ()),
    "diff": (_diff, ("A", "B")),
}


def _main(argv: list[str]) -> int:
    if len(argv) < 2 or argv[1] not in _COMMANDS:
        raise app.UsageError(f"Give one of the commands {', '.join(_COMMANDS)}.", exitcode=2)
    command, names = _COMMANDS[argv[1]]
    if len(argv) - 2 != len(names):
        raise app.UsageError(
            f"{argv[1]} takes {' and '.join(names) or 'no arguments'}.", exitcode=2
        )
    return command(*argv[2:])


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except flags.Error as error:  # absl would exit with 1, which here reports a difference.
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    app.run(_main, flags_parser=_parse_flags)
