"""The kit's runner, on small steps that stand in for the real ones."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

from tools.gpu_kit import run, runner
from tools.gpu_kit.runner import Step

_HANG = "import time; time.sleep(600)"


def _script(name, code, share=1, **options):
    return Step(name, name, share, [sys.executable, "-c", code], **options)


def _verdicts(steps, folder, seconds=120):
    return [verdict for _, verdict, _ in runner.run(steps, folder, seconds)]


def _cases(folder, middle, seconds=120):
    """Runs three cases, of which the second has this body. Returns the verdict and the log."""
    source = folder / "some_test.py"
    source.write_text(
        "import os, sys, time, types\n"
        "def test_before(): pass\n"
        f"def test_middle():\n{textwrap.indent(textwrap.dedent(middle), '    ')}\n"
        "def test_after(): assert 'torch' not in sys.modules\n"
    )
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-u", "-m", "pytest", str(source)]
    (verdict,) = _verdicts(
        [Step("cases", "cases", 1, command, True, "", variables)], folder, seconds
    )
    log = (folder / "cases.log").read_text()
    assert log.count("test_before PASSED") == log.count("test_after PASSED") == 1
    return verdict, log


def test_no_failure_stops_the_later_steps(tmp_path):
    steps = [
        _script("fails", "raise SystemExit(3)"),
        Step("missing", "missing", 1, [str(tmp_path / "missing")]),
        _script("skipped", "raise SystemExit(3)", skip="no GPU"),
        _script("passes", "import os; print(os.environ['WORD'])", variables={"WORD": "hello"}),
    ]
    fails, missing, *others = _verdicts(steps, tmp_path)
    assert fails == "FAILED: exit status 3"
    assert missing.startswith("FAILED") and "No such file" in missing
    assert others == ["skipped: no GPU", "passed"]
    assert "hello" in (tmp_path / "passes.log").read_text()


def test_a_hang_leaves_the_later_steps_their_shares(tmp_path):
    steps = [_script("hangs", _HANG), _script("passes", "", share=99)]
    assert _verdicts(steps, tmp_path, 100) == ["FAILED: timed out", "passed"]


def test_spare_time_passes_to_the_next_step(tmp_path):
    steps = [_script("quick", "", share=9999), _script("slow", "import time; time.sleep(0.2)")]
    assert _verdicts(steps, tmp_path) == ["passed", "passed"]


def test_cases_that_pass_take_one_process(tmp_path):
    verdict, log = _cases(tmp_path, "pass")
    assert (verdict, log.count("session starts")) == ("passed", 1)


def test_a_plain_failure_is_logged_at_once(tmp_path):
    verdict, log = _cases(tmp_path, "assert 1 + 1 == 3")
    assert (verdict, log.count("session starts")) == ("FAILED: exit status 1", 1)
    assert log.index("1 + 1 == 3") < log.index("test_after")


_STICKY = """
    def synchronize():
        raise RuntimeError("CUDA error: an illegal memory access")
    cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    synchronize()
"""


@pytest.mark.parametrize(
    ("body", "seconds"),
    [("os._exit(0)", 120), (_STICKY, 120), ("time.sleep(600)", 16)],
    ids=["exit", "sticky error", "hang"],
)
def test_only_the_case_that_ends_a_process_is_lost(tmp_path, body, seconds):
    verdict, log = _cases(tmp_path, body, seconds)
    assert verdict == "FAILED: cases lost: 1"
    assert re.search(r"LOST \S*::test_middle", log)


def test_each_group_names_tests_that_exist():
    source = Path("tests/torch/gpu_test.py").read_text()
    for starts in run.GROUPS.values():
        assert [start for start in starts if f"def {start}" not in source] == []


def test_an_unknown_step_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(SystemExit, match=r"No step is named memchek.*memcheck"):
        run.main([str(tmp_path / "report"), "info", "memchek"])
    assert not (tmp_path / "report").exists()
