"""Writes the wheel and the source distribution, with the same bytes for the same files.

Usage, from the root of the sources and in the wheel_tools environment:
  archives.py wheel FOLDER NAME_IN_WHEEL=FILE...
  archives.py sdist FOLDER
  archives.py tar NAME.tar.gz FOLDER
"""

import gzip
import io
import os
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi
from packaging.tags import sys_tags
from pyproject_metadata import StandardMetadata
from wheel.wheelfile import WheelFile

_TIMESTAMP = 315532800  # The earliest that zip can store.

# With these, everything that the repository can do works from the source distribution too.
_SOURCES = (
    ".bazel* .clang* BUILD MODULE.bazel WORKSPACE README.md pyproject.toml "
    "benchmarks/**/* cc/**/* cuda/**/* docs/**/* examples/**/* python/**/* tests/**/* tools/**/*"
)


def _pyproject() -> StandardMetadata:
    return StandardMetadata.from_pyproject(tomllib.loads(Path("pyproject.toml").read_text()))


def _project() -> tuple[str, bytes]:
    """Returns `name-version` and the core metadata."""
    project = _pyproject()
    return f"{project.name}-{project.version}", bytes(project.as_rfc822())


def _pack(folder: Path, files: dict[str, bytes], platform: str) -> Path:
    release, metadata = _project()
    python = next(iter(sys_tags()))
    tag = f"{python.interpreter}-{python.abi}-{platform}"
    description = f"Wheel-Version: 1.0\nGenerator: samebits\nRoot-Is-Purelib: false\nTag: {tag}\n"
    path = folder / f"{release}-{tag}.whl"
    with WheelFile(path, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(name, content)
        archive.writestr(f"{release}.dist-info/METADATA", metadata)
        archive.writestr(f"{release}.dist-info/WHEEL", description)
        groups = {"console_scripts": _pyproject().scripts} | _pyproject().entrypoints
        entries = (
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in named.items())
            for group, named in groups.items()
        )
        archive.writestr(f"{release}.dist-info/entry_points.txt", "\n".join(entries))
    return path


def write_wheel(folder: Path, files: dict[str, bytes]) -> Path:
    """Writes a wheel, tagged with the oldest manylinux that has every symbol it needs."""
    os.environ["SOURCE_DATE_EPOCH"] = str(_TIMESTAMP)
    with tempfile.TemporaryDirectory() as scratch:
        draft = _pack(Path(scratch), files, sysconfig.get_platform().replace("-", "_"))
        # Newer instruction sets are chosen at run time, so they do not narrow the platform.
        audit = analyze_wheel_abi(
            None, None, draft, frozenset(), disable_isa_ext_check=True, allow_graft=False
        )
    return _pack(folder, files, audit.overall_policy.name)


def write_tar(path: Path, top: str, files: dict[str, tuple[bytes, bool]]) -> None:
    """Writes a .tar.gz of the folder `top`, from each file's bytes and whether it is executable."""
    with (
        gzip.GzipFile(path, "wb", mtime=_TIMESTAMP) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name, (content, executable) in sorted(files.items()):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mtime = len(content), _TIMESTAMP
            entry.mode = 0o755 if executable else 0o644
            archive.addfile(entry, io.BytesIO(content))


def write_sdist(folder: Path) -> Path:
    """Writes a source distribution of the current folder."""
    release, metadata = _project()
    files = {"PKG-INFO": (metadata, False)}
    for pattern in _SOURCES.split():
        for source in Path().glob(pattern):
            if source.is_file() and "__pycache__" not in source.parts:
                files[str(source)] = (source.read_bytes(), os.access(source, os.X_OK))

    path = folder / f"{release}.tar.gz"
    write_tar(path, release, files)
    return path


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["wheel", destination, *entries]:
            pairs = (entry.split("=", 1) for entry in entries)
            write_wheel(Path(destination), {name: Path(file).read_bytes() for name, file in pairs})
        case ["sdist", destination]:
            print(write_sdist(Path(destination)).name)
        case ["tar", destination, top]:
            contents = {
                str(file.relative_to(top)): (file.read_bytes(), file.suffix == ".so")
                for file in Path(top).rglob("*")
                if file.is_file()
            }
            write_tar(Path(destination), Path(destination).name.removesuffix(".tar.gz"), contents)
        case _:
            sys.exit(__doc__)
