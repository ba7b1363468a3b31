"""samebits run, on programs that never mention samebits."""

import json
import os
import random
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import torch

import samebits
from samebits._cli.runs import launch
from tests.cli.running import (
    COMMAND,
    in_this_process,
    read_log,
    samebits_command,
    write_log,
    write_script,
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    for name in ("PYTHONHASHSEED", "PYTHONSAFEPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


def draws(seed):
    with samebits.reproducible():
        ours = torch.rand(1, generator=torch.Generator().manual_seed(seed)).item()
    return [ours, np.random.RandomState(seed).rand(), random.Random(seed).random()]


def derived(*lineage):
    return int(samebits.fingerprint(lineage)[:8], 16)


@pytest.mark.parametrize("program", [["folder/script.py"], ["-m", "folder.script"]])
def test_a_program_sees_what_python_would_show_it(program, tmp_path):
    (tmp_path / "folder").mkdir()
    write_script(
        tmp_path / "folder/script.py",
        """
        import sys
        print(sys.argv, __name__, __file__, sys.path[0], sorted(globals()), input())
        if sys.argv[0].startswith("/"):
            sys.exit(7)
        raise ValueError("its own")
        """,
    )
    arguments = [*program, "--seed", "-m", "--", "--help", "a b", ""]
    options = {"input": "typed\n", "capture_output": True, "text": True}
    theirs = subprocess.run([sys.executable, *arguments], **options)
    ours = samebits_command("run", "--seed", 3, *arguments, input="typed\n")
    assert theirs.returncode in (1, 7) and "typed" in theirs.stdout
    for field in ("returncode", "stdout", "stderr"):
        assert getattr(ours, field) == getattr(theirs, field)


def test_each_process_is_in_the_mode_with_a_seed_of_its_own(tmp_path):
    script = write_script(
        tmp_path / "script.py",
        """
        import json, multiprocessing, random, threading
        import numpy, torch

        def show():
            drawn = [torch.rand(1).item(), numpy.random.rand(), random.random()]
            print(json.dumps([drawn, hash("text")]), flush=True)

        if __name__ == "__main__":
            fork, spawn = (multiprocessing.get_context(way).Process for way in ("fork", "spawn"))
            for kind in (fork, threading.Thread, spawn):
                child = kind(target=show)
                child.start()
                child.join()
            torch.manual_seed(1), numpy.random.seed(1), random.seed(1)
            show()
            torch.ones(2).to_sparse() * 2
        """,
    )
    done = samebits_command("run", "--seed", 7, script)
    found, hashes = zip(*map(json.loads, done.stdout.splitlines()), strict=True)
    forked = [*draws(7)[:2], draws(derived(7, 0, -1))[2]]
    assert list(found) == [forked, draws(7), draws(derived(7, 0, 1)), draws(1)]
    command = [sys.executable, "-c", "print(hash('text'))"]
    assert set(hashes) == {int(subprocess.check_output(command, env={"PYTHONHASHSEED": "0"}))}
    assert done.returncode == 1 and "is not covered" in done.stderr


def test_a_killed_run_leaves_a_log_that_another_setting_follows(tmp_path):
    script = write_script(
        tmp_path / "train.py",
        """
        import itertools, os, sys, torch
        os.chdir("/")
        model = torch.nn.Sequential(torch.nn.Linear(300, 20), torch.nn.GELU(), torch.nn.Dropout())
        optimizer = torch.optim.AdamW(model.parameters())
        for step in itertools.count(1):
            model(torch.randn(4, 300) + (str(step) == sys.argv[1])).square().mean().backward()
            optimizer.step()
            if step == 20:
                print("waiting", flush=True)
                input()
        """,
    )
    stale = write_log(tmp_path / "a.rank3.jsonl", 2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "run", "--log", "a.jsonl", script, "never"], **pipes) as run:
        assert run.stdout.readline() == b"waiting\n"
        run.kill()
        assert run.wait() == -signal.SIGKILL
    assert len(read_log(tmp_path / "a.jsonl")[1]) == 20 and not stale.exists()

    other = {"SAMEBITS_ISA": "scalar", "ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "3"}
    options = "--expect", "a.jsonl", "--log", "b.jsonl"
    done = samebits_command("run", *options, script, 18, env=os.environ | other)
    assert done.returncode == 1 and "the runs part at step 18" in done.stderr
    assert "Traceback" not in done.stderr
    status, text = in_this_process("diff", "a.jsonl", "b.jsonl")
    assert status == 1 and "step 18" in text and "0.weight" in text and '"scalar"' in text


def test_each_rank_has_its_own_seed_and_log(tmp_path):
    """The launcher takes no step itself, and neither waits for its children nor heeds them."""
    script = write_script(
        tmp_path / "launch.py",
        """
        import multiprocessing, os, subprocess, sys, torch

        def launch():
            for rank in "10":
                ranks = {"RANK": rank, "WORLD_SIZE": "2"}
                subprocess.call([sys.executable, __file__], env=os.environ | ranks)

        if "RANK" not in os.environ:
            multiprocessing.get_context("fork").Process(target=launch).start()
        else:
            weight = torch.rand(1)
            print(weight.item(), (torch.ones(2).to_sparse() * 2).sum().item())
            torch.optim.SGD([weight]).step()
        """,
    )
    write_log(tmp_path / "other.jsonl", 1, names=["#0"])
    done = samebits_command(
        "run", "--no-strict", "--log", "a.jsonl", "--expect", "other.jsonl", script
    )
    assert done.stdout.split()[::2] == [str(draws(seed)[0]) for seed in (derived(0, 1), 0)]
    assert done.returncode == 1 and "stopped at step 1, which differs" in done.stderr
    logs = [read_log(tmp_path / name) for name in ("a.jsonl", "a.rank1.jsonl")]
    assert [(header["rank"], header["ranks"]) for header, _ in logs] == [(0, 2), (1, 2)]
    assert logs[0][1] != logs[1][1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a script"),
        ("-m", "give a script"),
        ("absent.py", "there is no script absent.py"),
        ("--seed -1 train.py", "from 0 to 2**32 - 1"),
        ("--seed 4294967296 train.py", "from 0 to 2**32 - 1"),
        ("--log a.jsonl --log-every 0 train.py", "must be a positive integer"),
        ("--log-every 2 train.py", "--log-every needs --log"),
        ("--log train.py log.jsonl", "train.py is not a log, and will not be overwritten"),
        ("--audit 3 train.py log.jsonl", "train.py is not an audit"),
        ("--log absent/a.jsonl train.py", "No such file"),
        ("--log . train.py", "must be the name of a file"),
        ("--expect absent.jsonl train.py", "there is no such file"),
        ("--expect train.py train.py", "it is not a log"),
        ("--expect empty.jsonl train.py", "has no step to expect"),
        ("--expect log.jsonl --log ./log.jsonl train.py", "both expected and written"),
        ("--audit 5-3 a.json train.py", "--audit takes a step"),
        ("--audit 3 a.json --steps 2 train.py", "neither --steps nor --expect"),
        ("--lo a.jsonl train.py", "unrecognized arguments: --lo"),
    ],
)
def test_a_wrong_command_is_refused_and_changes_no_file(arguments, message, tmp_path):
    write_script(tmp_path / "train.py", "pass")
    write_log(tmp_path / "log.jsonl", 2), write_log(tmp_path / "empty.jsonl", 0)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, text = in_this_process("run", *arguments.split())
    assert status == 2 and message in text
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_pythons_own_options_reach_the_program(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["__main__.py", "run", "-m", "train"])
    monkeypatch.setattr(sys, "orig_argv", ["python", "-u", "-m", "samebits", "run", "-m", "train"])
    assert launch.python_command(["-m", "train"]) == [sys.executable, "-u", "-m", "train"]
    monkeypatch.setattr(sys, "flags", types.SimpleNamespace(ignore_environment=1))
    with pytest.raises(samebits.Error, match="-E, -I and -S"):
        launch.python_command(["-m", "train"])


@pytest.mark.parametrize("command", ["", "run", "check", "diff", "info", "selftest"])
def test_each_command_has_its_help(command):
    status, text = in_this_process(*command.split(), "--help")
    assert status == 0 and text.startswith(f"usage: samebits {command}")
