"""What shows only in a process of its own: imports, the environment, forks and the command line."""

import os
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

import samebits
from samebits._core import native


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, *map(textwrap.dedent, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def output(*arguments, **variables):
    run = python(*arguments, **variables)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_numpy_needs_no_torch_and_both_modules_share_one_core():
    code = """
        import sys, numpy, samebits, samebits._nanobind, samebits._pybind11
        samebits.fingerprint(samebits.matmul(numpy.ones((300, 300)), numpy.ones((300, 300))))
        cores = {line.split()[-1] for line in open("/proc/self/maps") if "libsamebits" in line}
        print("torch" in sys.modules, len(cores), samebits.info()["binding"])
    """
    assert output("-c", code, SAMEBITS_BINDING="") == "False 1 nanobind\n"


def test_the_environment_chooses():
    report = output("-m", "samebits", "info", SAMEBITS_ISA="scalar", SAMEBITS_BINDING="pybind11")
    found = dict(line.split(maxsplit=1) for line in report.splitlines())
    assert (found["isa"], found["binding"], found["numerics"]) == ("scalar", "pybind11", "1")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *[
            ("SAMEBITS_ISA", isa, f"SAMEBITS_ISA is '{isa}', but the instruction sets of this CPU")
            for isa in ("sse", "avx2", "avx512", "neon")
            if isa not in samebits.info()["isas"]
        ],
        ("SAMEBITS_BINDING", "swig", "SAMEBITS_BINDING must be nanobind or pybind11, got 'swig'"),
    ],
)
def test_a_wrong_choice_is_refused(name, value, message):
    run = python("-c", "import samebits", **{name: value})
    assert run.returncode == 1 and message in run.stderr


@pytest.mark.parametrize("value", [0, -1, 1025, 1.5, None])
def test_a_wrong_thread_count_changes_nothing(value):
    before = dict(native.settings)
    with pytest.raises(samebits.Error, match="set_num_threads: n must"):
        samebits.set_num_threads(value)
    assert native.settings == before


@pytest.mark.parametrize("imports", ["", "import torch"])
def test_a_forked_child_keeps_working(imports):
    code = f"""
        import os, numpy, samebits
        {imports}
        samebits.set_num_threads(3)
        a = numpy.random.default_rng(0).random((300, 300))
        expected = samebits.fingerprint(samebits.matmul(a, a))
        if os.fork() == 0:
            os._exit(samebits.fingerprint(samebits.matmul(a, a)) != expected)
        print(os.wait()[1])
    """
    assert output("-c", code) == "0\n"


def test_torch_imported_later_is_followed_and_can_compile_at_once():
    code = """
        import samebits, torch
        compiled = torch.compile(lambda x: samebits.exp(x), fullgraph=True, backend="eager")
        result = compiled(torch.zeros(1))
        torch.set_num_threads(3)
        print(result.item(), samebits.info()["threads"])
    """
    assert output("-c", code) == "1.0 3\n"


def test_inference_keeps_no_activations():
    """The output is 61 MiB here, and what backward would need is five times that."""
    code = """
        import numpy, resource, samebits
        def run(steps):
            state = numpy.zeros((16, 32), "f")
            x = numpy.broadcast_to(numpy.ones((16, 1), "f"), (steps, 16, 1))
            samebits.lltm(x, numpy.zeros((96, 33), "f"), numpy.zeros(96, "f"), state, state)
            status = open("/proc/self/status").read()
            return int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(-run(10) + run(31250))
    """
    assert 55 < float(output("-c", code)) < 70


def test_selftest_passes():
    report = output("-m", "samebits", "selftest")
    assert report.count(" match in ") >= 2 * len(samebits.info()["isas"])
    assert report.endswith("ok\n")


def test_selftest_reports_a_mismatch():
    code = """
        import runpy, sys
        from samebits import _catalogue
        _catalogue.FAMILIES = ("memory",)
        _catalogue.golden()["copy/uint8/plain"] = "0"
        sys.argv[1:] = ["selftest"]
        runpy.run_module("samebits", run_name="__main__")
    """
    run = python("-c", code)
    assert run.returncode == 1 and "MISMATCH copy/uint8/plain" in run.stdout


def test_an_unknown_command_is_refused():
    run = python("-m", "samebits", "frobnicate")
    assert run.returncode == 2 and "Give one of the commands" in run.stderr


def test_the_core_has_the_packages_version():
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    assert samebits.info()["version"] == project["version"]
