"""samebits check. Importing torch takes seconds, so most runs are played by a stand-in."""

import json
import platform
import sys

import pytest

import samebits
from samebits._cli.runs import check
from tests.cli.running import samebits_command, write_script

# Takes the place of `samebits run`. Its last argument is Python that may change what it does.
STAND_IN = """
import json, os, sys
E, steps, strays_at, device, status = os.environ, 5, None, "cpu", 0
is_first = "--expect" not in sys.argv
exec(sys.argv[-1])
with open(sys.argv[sys.argv.index("--log") + 1], "w") as log:
    header = {"format": "samebits log", "version": 1, "device": device, "threads": 8}
    print(json.dumps(header), file=log)
    for step in range(1, steps + 1):
        weight = {"weight": "%016x" % (step == strays_at)}
        print(json.dumps({"step": step, "optimizer": "SGD", "parameters": weight}), file=log)
sys.exit(status)
"""


@pytest.fixture
def checked(tmp_path, capsys, monkeypatch):
    for name in ("SAMEBITS_ISA", "CUDA_VISIBLE_DEVICES", "MKL_DYNAMIC"):
        monkeypatch.delenv(name, raising=False)

    def run(behaviour):
        command = [sys.executable, "-S", "-c", STAND_IN]
        return check.check_with(command, [behaviour], str(tmp_path)), capsys.readouterr().out

    return run


def test_logs_count_and_then_output_does_not(checked):
    agree, text = checked("print(os.getpid())")
    assert agree and text.endswith("the runs agree, in 5 steps\n")
    assert "1 thread " in text and "instruction set scalar" in text
    assert "again" not in text and "GPU" not in text


def test_the_setting_that_matters_is_named_with_the_step(checked):
    agree, text = checked("strays_at = 3 * ('MKL_DYNAMIC' in E)")
    assert not agree and text.count("differs") == 1
    assert "1 thread: the runs part at step 3" in text and "--audit 3" in text
    assert "likely cause: NumPy's or SciPy's products" in text and "OMP_NUM_THREADS=1" in text


def test_a_program_that_varies_by_itself_is_not_blamed_on_a_setting(checked):
    agree, text = checked("strays_at = 2 * is_first")
    assert not agree and text.count("likely cause") == 1 and "varies by itself" in text
    assert "scalar" not in text


def test_a_run_that_ends_early_differs(checked):
    agree, text = checked("if 'MKL_DYNAMIC' in E: steps, status = 2, 1")
    assert not agree and "the run '1 thread' ends before step 3" in text


def test_output_counts_where_there_is_no_step(checked):
    agree, text = checked("steps = 0; print('one'); print('x' * 999, E.get('SAMEBITS_ISA'))")
    assert not agree and "part at line 2 of their output" in text and "xx scalar'" in text
    assert "x" * 200 not in text
    agree, text = checked("steps = 0; print('one')")
    assert agree and "samebits.fingerprint" in text
    with pytest.raises(samebits.Error, match="nothing to compare"):
        checked("steps = 0")


def test_a_program_that_uses_a_gpu_runs_without_it_too(checked):
    on_a_gpu = "device = 'cuda (H100)'; is_hidden = 'CUDA_VISIBLE_DEVICES' in E\n"
    agree, text = checked(on_a_gpu + "strays_at = 4 * is_hidden")
    assert not agree and "without the GPU: the runs part at step 4" in text
    agree, text = checked(on_a_gpu + "if is_hidden: steps, status = 0, 1")
    assert agree and "skipped" in text


@pytest.mark.parametrize("when", ["is_first", "not is_first"])
def test_a_program_that_fails_is_trouble(checked, when):
    with pytest.raises(samebits.Error, match=r"ended with status 3 in the run .*\n  its words"):
        checked(f"if {when}: status = 3; print('its words', file=sys.stderr)")


def test_real_runs_are_under_the_settings_that_they_name(tmp_path):
    script = write_script(
        tmp_path / "script.py",
        """
        import json, math, sys, numpy, torch, samebits
        with open(sys.argv[1], "a") as file:
            found = samebits.info()["isa"], torch.backends.cpu.get_cpu_capability()
            extensions = numpy.show_config("dicts")["SIMD Extensions"].get("found", [])
            print(json.dumps([*found, extensions, torch.get_num_threads()]), file=file)
        print(samebits.fingerprint(torch.randn(1000).exp().sum()), math.exp(0.3))
        torch.ones(2).to_sparse() * 2
        """,
    )
    done = samebits_command("check", "--no-strict", script, tmp_path / "seen")
    assert done.returncode == 0 and "the runs agree" in done.stdout, done
    assert "left to stock torch" in done.stdout and f"{script}:8" in done.stdout
    seen = list(map(json.loads, (tmp_path / "seen").read_text().splitlines()))
    assert {each[0] for each in seen} == set(samebits.info()["isas"])
    assert len({each[3] for each in seen}) == 2
    assert seen[-1][2] == [] and (seen[-1][1] == "DEFAULT" or platform.machine() != "x86_64")
