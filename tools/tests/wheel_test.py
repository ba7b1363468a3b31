"""Checks the wheel itself, unpacked far from the sources."""

import base64
import hashlib
import importlib.metadata
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

(_WHEEL,) = Path("wheel").resolve().glob("*.whl")
_BINDINGS = ["nanobind", "pybind11"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(_WHEEL) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def distribution(site):
    (found,) = importlib.metadata.distributions(path=[str(site)])
    return found


def _output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def _python(site, *arguments, **variables):
    return _output(sys.executable, "-B", *arguments, cwd=site, env=variables)


def test_tag_suits_this_interpreter(distribution):
    (tag,) = parse_wheel_filename(_WHEEL.name)[3]
    assert tag in set(sys_tags())
    assert f"Tag: {tag}\n" in distribution.read_text("WHEEL")


def test_record_holds_the_hash_of_every_file(distribution):
    with zipfile.ZipFile(_WHEEL) as archive:
        assert sorted(map(str, distribution.files)) == sorted(archive.namelist())
    for file in distribution.files:
        if file.name != "RECORD":
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
            assert file.hash.value == digest.decode().rstrip("="), file


def test_holds_no_time_of_building():
    with zipfile.ZipFile(_WHEEL) as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_torch_is_only_an_extra(distribution):
    assert [each for each in distribution.requires if "torch" in each] == [
        'torch>=2.11; extra == "torch"'
    ]


def test_is_typed(site):
    assert (site / "samebits/py.typed").exists()
    for binding in _BINDINGS:
        assert (site / f"samebits/_{binding}.pyi").exists()


@pytest.mark.parametrize("binding", _BINDINGS)
def test_computes_without_importing_torch(site, binding):
    script = """
import sys, numpy, samebits
x = numpy.array([[1.0, 2.0]])
binding = samebits.info()["binding"]
print(samebits.__file__, binding, samebits.matmul(x, x.T), "torch" in sys.modules)
"""
    printed = _python(site, "-c", script, SAMEBITS_BINDING=binding).split()
    assert printed == [str(site / "samebits/__init__.py"), binding, "[[5.]]", "False"]


def test_every_module_imports(site):
    script = """
import importlib, pkgutil, samebits
for module in pkgutil.walk_packages(samebits.__path__, "samebits."):
    if module.name != "samebits.libsamebits":
        print(importlib.import_module(module.name).__name__)
"""
    assert "samebits.nn" in _python(site, "-c", script).split()


def test_torch_compile_finds_the_backend(site):
    script = """
import torch
x = torch.linspace(-3, 3, 999)
found = torch.compile(lambda x: x.exp() * 3, backend="samebits")(x)
import samebits
print(torch.equal(found, samebits.exp(x) * 3))
"""
    assert _python(site, "-c", script).split() == ["True"]


def test_the_command_runs_a_script_in_the_mode(site, distribution, tmp_path):
    (entry,) = distribution.entry_points.select(group="console_scripts", name="samebits")
    command = f"import sys, {entry.module} as module; sys.exit(module.{entry.attr}())"
    script = tmp_path / "script.py"
    script.write_text(
        "import samebits, torch; x = torch.rand(9); torch.manual_seed(0);"
        "print(samebits.__file__, torch.equal(x, samebits.rand(9)))"
    )
    printed = _python(site, "-c", command, "run", script).split()
    assert printed == [str(site / "samebits/__init__.py"), "True"]


def test_selftest_passes(site):
    assert _python(site, "-m", "samebits", "selftest")


@pytest.mark.parametrize("binding", _BINDINGS)
def test_modules_look_for_the_core_only_beside_themselves(site, binding):
    dynamic = _output("readelf", "--dynamic", site / f"samebits/_{binding}.so")
    assert "[libsamebits.so]" in dynamic
    assert re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic) == ["$ORIGIN"]


def test_core_exports_only_its_own_symbols(site):
    symbols = _output("nm", "--dynamic", "--defined-only", "-j", site / "samebits/libsamebits.so")
    assert symbols.split()
    assert [symbol for symbol in symbols.split() if "samebits" not in symbol] == []


@pytest.mark.skipif("CUOBJDUMP" not in os.environ, reason="built without CUDA")
def test_every_cuda_source_has_sm_80_sm_90_and_ptx(site):
    core = site / "samebits/libsamebits.so"
    listing = _output(os.environ["CUOBJDUMP"], "--list-elf", "--list-ptx", core)
    counts = [listing.count(kind) for kind in ("sm_80.cubin", "sm_90.cubin", "sm_80.ptx")]
    assert counts[0] == counts[1] == counts[2] > 0
