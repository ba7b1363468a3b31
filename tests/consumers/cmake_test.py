"""Programs outside the repository, built against the SDK archive and the installed wheel."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.consumers import service

_PROGRAMS = Path(os.environ["PROGRAMS"].split()[0]).parent.absolute()
_ENVIRONMENT = {"PATH": f"{_PROGRAMS}:{os.environ['PATH']}"}

_TRANSFORMERS = """
import collections, torch

Output = collections.namedtuple("Output", "last_hidden_state")

class AutoModel(torch.nn.Embedding):
    from_pretrained = classmethod(lambda kind, name: kind(8000, 4))

    def forward(self, ids):
        return Output(super().forward(ids).softmax(-1))
"""


def _run(*command, cwd=None, **variables):
    env = _ENVIRONMENT | variables
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    with tarfile.open("samebits-sdk.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder / "samebits-sdk"


def test_cmake_with_the_sdk_and_fast_math(sdk, tmp_path):
    service.copy_to(tmp_path)
    flags = " ".join([*service.HOSTILE_FLAGS, "-Wall", "-Wextra", "-Werror"])
    settings = [f"-DCMAKE_PREFIX_PATH={sdk}", f"-DCMAKE_CXX_FLAGS={flags}"]
    _run("cmake", "-G", "Ninja", "-B", "build", *settings, cwd=tmp_path)
    _run("cmake", "--build", "build", cwd=tmp_path)
    for program in ("with_shared", "with_static"):
        service.assert_gives_pythons_bits(tmp_path / "build" / program, tmp_path)
    assert "samebits" not in _run("readelf", "--dynamic", tmp_path / "build/with_static")


@pytest.mark.parametrize("static", [False, True])
def test_c_with_pkg_config(sdk, tmp_path, static):
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "samebits"]
    flags = _run(*query, PKG_CONFIG_PATH=f"{sdk}/lib/pkgconfig").split()
    if static:
        flags[flags.index("-lsamebits")] = "-l:libsamebits.a"
    _run("cc", "-std=c99", "tests/cc/serve/c_api_test.c", *flags, "-o", tmp_path / "program")
    printed = _run(tmp_path / "program", LD_LIBRARY_PATH="" if static else f"{sdk}/lib")
    version = _run(*query[:1], "--modversion", sdk / "lib/pkgconfig/samebits.pc")
    assert printed == f"samebits {version}"


def test_the_manuals_first_screen_with_the_wheel(tmp_path):
    """Runs the blocks of docs/embedding.md as they stand, with a small model for the download."""
    (wheel,) = Path("wheel").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert (tmp_path / "site/samebits/include/samebits/samebits.h").exists()
    first_screen = Path("docs/embedding.md").read_text().split("\n## ")[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", first_screen, re.DOTALL))
    for language, name in {
        "python": "save.py",
        "cpp": "main.cc",
        "cmake": "CMakeLists.txt",
    }.items():
        (tmp_path / name).write_text(blocks[language])
    (tmp_path / "transformers.py").write_text(_TRANSFORMERS)
    commands = [line for line in blocks["sh"].splitlines() if not line.startswith("pip install")]
    script = "\n".join([f'python() {{ "{sys.executable}" "$@"; }}', *commands])
    variables = {"PYTHONPATH": str(tmp_path / "site"), "CMAKE_GENERATOR": "Ninja"}
    lines = _run("bash", "-ec", script, cwd=tmp_path, **variables).splitlines()
    assert float.fromhex(lines[0]) == float.fromhex(lines[-1]) != 0


def test_headers_need_only_the_standard_library(sdk):
    headers = {str(path.relative_to(sdk / "include")) for path in sdk.glob("include/**/*.h")}
    assert {"samebits/ops/matmul.h", "samebits/serve/c_api.h"} < headers
    assert not {"call.h", "batch.h", "layer.h", "stack.h"} & {Path(each).name for each in headers}
    for header in headers:
        text = (sdk / "include" / header).read_text()
        for name in re.findall(r'^#include [<"](.*)[>"]', text, re.MULTILINE):
            assert name in headers or re.fullmatch(r"[a-z_]+|std(def|int)\.h", name), header


def test_the_umbrella_header_declares_every_exported_function(sdk):
    text = _run("c++", "-std=c++20", "-E", f"-I{sdk}/include", sdk / "include/samebits/samebits.h")
    symbols = _run("nm", "-DCj", "--defined-only", sdk / "lib/libsamebits.so")
    functions = set(re.findall(r"^samebits::(\w+)[(\[]", symbols, re.MULTILINE))
    assert {"matmul", "lltm"} < functions
    for_bindings = {"from_dlpack", "to_dlpack", "primitives"}
    assert {f for f in functions if f" {f}(" not in text} == for_bindings


@pytest.mark.parametrize("library", ["libsamebits.so", "libsamebits.a"])
def test_libraries_export_only_their_own_symbols(sdk, library):
    kind = "-D" if library.endswith(".so") else "-g"
    symbols = _run("nm", kind, "-j", "--defined-only", sdk / "lib" / library).split()
    assert "samebits_call" in symbols
    assert [each for each in symbols if not re.match(r"samebits_|_Z[A-Z]*8samebits", each)] == []


def test_the_shared_library_is_small_and_needs_only_the_runtimes(sdk, tmp_path):
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", _run("readelf", "-d", sdk / "lib/libsamebits.so"))
    runtimes = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*"
    assert needed
    assert [each for each in needed if not re.fullmatch(runtimes, each)] == []

    _run("strip", sdk / "lib/libsamebits.so", "-o", tmp_path / "stripped")
    kernels = re.findall(r"\.nv_fatbin +(\d+)", _run("size", "-A", tmp_path / "stripped"))
    size = (tmp_path / "stripped").stat().st_size - sum(map(int, kernels))
    print(f"stripped, without CUDA kernels: {size} bytes")
    of_cuda = 750_000 if kernels else 0  # Its static runtime, and the code that launches kernels.
    assert size < 7_000_000 + of_cuda
