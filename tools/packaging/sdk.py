"""Lays out what a C or C++ program builds against. sdk.bzl runs it from the root of the sources."""

import argparse
import fnmatch
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path

_TEMPLATES = Path("tools/packaging/templates")
_ROOTS = ["samebits/samebits.h", "samebits/serve/c_api.h", "samebits/core/dlpack.h"]
_PUBLIC = re.compile(r"dlpack/dlpack\.h|samebits/((core|ops|serve)/)?\w+\.h")


def public_headers(paths: list[Path]) -> dict[str, bytes]:
    """The public headers, and all that they include."""
    by_name = {"/".join(path.parts[-depth:]): path for path in paths for depth in (2, 3)}
    found: dict[str, bytes] = {}
    pending = list(_ROOTS)
    while pending:
        name = pending.pop()
        found[name] = by_name[name].read_bytes()
        for included in re.findall(r'^#include "(.*)"', found[name].decode(), re.MULTILINE):
            if not _PUBLIC.fullmatch(included):
                raise SystemExit(f"{name} is public, so it cannot include {included}")
            if included not in found:
                pending.append(included)
    return {f"include/{name}": content for name, content in found.items()}


def static_library(archives: list[Path], binutils: list[str]) -> bytes:
    """One object, with only the shared library's symbols left global.

    The linker could otherwise swap an inline function for the program's own copy, built with other
    flags, or find two CUDA runtimes.
    """
    ld, nm, objcopy, ar = binutils
    script = Path("tools/rules/core_exports.lds").read_text()
    exports = re.findall(r"(\S+);", script.split("global:")[1].split("local:")[0])
    with tempfile.TemporaryDirectory() as scratch:
        whole, listed, archive = (Path(scratch, name) for name in ("samebits.o", "list", "lib.a"))

        def change(option: str, symbols: list[str]) -> None:
            listed.write_text("\n".join(symbols) + "\n")
            subprocess.check_call([objcopy, f"{option}={listed}", whole])

        merge = [ld, "-r", "--force-group-allocation", "--whole-archive"]
        subprocess.check_call([*merge, *map(str, archives), "-o", str(whole)])
        table = subprocess.check_output([nm, "-gP", "--defined-only", whole], text=True)
        kinds = dict(line.split()[:2] for line in table.splitlines())
        # A "unique" symbol cannot be made local directly, and would clash outside its group.
        change("--weaken-symbols", [name for name, kind in kinds.items() if kind == "u"])
        kept = {name for pattern in exports for name in fnmatch.filter(kinds, pattern)}
        change("--localize-symbols", [name for name in kinds if name not in kept])
        subprocess.check_call([objcopy, "--localize-hidden", "--strip-debug", whole])
        subprocess.check_call([ar, "rcsD", archive, whole])
        return archive.read_bytes()


def main() -> None:
    """Writes the SDK's folder or, without the libraries, the wheel's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--headers", type=Path, nargs="+")
    parser.add_argument("--archives", type=Path, nargs="+", help="in the order of linking")
    parser.add_argument("--shared", type=Path)
    parser.add_argument("--binutils", nargs=4, help="ld, nm, objcopy and ar")
    parser.add_argument("--license", nargs=2, action="append", metavar=("NAME", "FILE"))
    args = parser.parse_args()
    version = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]

    def fill(name: str) -> bytes:
        text = (_TEMPLATES / name).read_text().replace("@VERSION@", version)
        return text.replace("@LIB@", "/lib" if args.shared else "").encode()

    files = public_headers(args.headers)
    for name in ("samebits-config.cmake", "samebits-config-version.cmake"):
        files[f"lib/cmake/samebits/{name}"] = fill(name)
    for name, file in args.license:
        files[f"third_party_licenses/{name}.txt"] = Path(file).read_bytes()
    if args.shared:
        files["lib/pkgconfig/samebits.pc"] = fill("samebits.pc")
        files["lib/libsamebits.so"] = args.shared.read_bytes()
        files["lib/libsamebits.a"] = static_library(args.archives, args.binutils)
    for name, content in files.items():
        (args.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (args.folder / name).write_bytes(content)


if __name__ == "__main__":
    main()
