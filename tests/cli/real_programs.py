"""Runs ordinary programs under `samebits run`, with each setting of instruction sets and threads.

tools/bazel run //tests/cli:real_programs

It downloads the models from the Hugging Face Hub, prints a fingerprint of what each run saves, and
exits with 1 unless all are the expected ones.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import safetensors.numpy
from absl import app, flags

import samebits
from tests.cli.running import COMMAND
from tests.mode import settings

_PROGRAMS = Path(__file__).with_name("programs")
_TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
_KILLED_AFTER = 6  # Between the checkpoints of steps 4 and 8.

# Each has its command, its ranks with a log, and how its fingerprint starts with the pinned torch
# and transformers.
_CHECKS = {
    "trainer": ([_PROGRAMS / "fine_tune.py"], 1, "3e392fcae354d661"),
    "torchrun": (
        [*_TORCHRUN, "--nproc-per-node=2", _PROGRAMS / "fine_tune.py"],
        2,
        "2f3b29e31881d10f",
    ),
    "streamer": ([_PROGRAMS / "stream.py"], 0, "14e99dd663e2a78d"),
}

_ONLY = flags.DEFINE_multi_enum("only", list(_CHECKS), _CHECKS, "The programs to run.")
_SETTINGS = flags.DEFINE_multi_integer("setting", None, "Some of the settings, counted from 0.")


def _count_steps(log):
    return log.read_text().count("\n") - 1 if log.exists() else 0


def _start(options, program, folder, setting):
    command = [*COMMAND, "run", *options, *program, folder]
    environment = os.environ | settings.variables(setting)
    with folder.with_suffix(".txt").open("wb") as output:
        return subprocess.Popen(command, env=environment, stdout=output, stderr=output)


def _finish(run, folder):
    if run.wait() != 0:
        raise RuntimeError(f"{run.args} failed:\n{folder.with_suffix('.txt').read_text()}")
    (saved,) = folder.glob("*.safetensors")
    return samebits.fingerprint(safetensors.numpy.load_file(saved))[:16]


def _kill_midway(program, folder, setting):
    log = folder.with_suffix(".killed.jsonl")
    run = _start(["--log", log], program, folder, setting)
    while _count_steps(log) < _KILLED_AFTER:
        assert run.poll() is None, folder.with_suffix(".txt").read_text()
        time.sleep(0.01)
    # torchrun gives each rank a session of its own.
    for each in [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()
    assert run.wait() == -signal.SIGKILL and not any(folder.glob("*.safetensors"))


def _results(program, ranks, chosen, scratch):
    """Each run's description and fingerprint. The first one's log must be followed by the rest."""
    log = scratch / "first.jsonl"
    for number, setting in enumerate(chosen):
        options = ["--expect" if number else "--log", log] if ranks else []
        folder = scratch / str(number)
        found = _finish(_start(options, program, folder, setting), folder)
        yield "samebits {}, torch {!r}, {} threads".format(*setting), found
    assert [_count_steps(each) for each in scratch.glob("first*.jsonl")] == [10] * ranks
    if ranks:
        folder, log = scratch / "resumed", scratch / "resumed.jsonl"
        _kill_midway(program, folder, chosen[0])
        found = _finish(_start(["--log", log], program, folder, chosen[-1]), folder)
        assert _count_steps(log) == 6
        yield "killed under the first, resumed under the last", found


def main(_):
    chosen = [settings.SETTINGS[i] for i in _SETTINGS.value or range(len(settings.SETTINGS))]
    wrong = 0
    for name in _ONLY.value:
        program, ranks, expected = _CHECKS[name]
        with tempfile.TemporaryDirectory() as scratch:
            for description, found in _results(program, ranks, chosen, Path(scratch)):
                remark = "" if found == expected else f", expected {expected}"
                print(f"{name:<10}{description:<50}{found}{remark}", flush=True)
                wrong += found != expected
    return 1 if wrong else 0


if __name__ == "__main__":
    app.run(main)
