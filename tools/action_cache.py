"""Keeps the folder in which all builds share what they compile, and prints a bazelrc that names it.

Usage: python3 -m tools.action_cache

Bazel's own collector runs only in an idle server, which a build by pip never leaves.
"""

import contextlib
import shlex
import time
from pathlib import Path

from tools.provision import cache

_LIMIT_BYTES = 2 << 30
_SECONDS_BETWEEN_TRIMS = 3600


def trim(folder: Path, limit: int) -> None:
    """Deletes the files that were used longest ago. Bazel touches each one that it reads."""
    files = []
    for file in folder.glob("*/*/*"):
        with contextlib.suppress(FileNotFoundError):  # Another build may be trimming.
            status = file.stat()
            files.append((status.st_mtime, status.st_size, file))
    for _, size, file in sorted(files, reverse=True):
        limit -= size
        if limit < 0:
            file.unlink(missing_ok=True)


def prepare() -> Path:
    """Returns the bazelrc, whose age is that of the last trim."""
    folder, bazelrc = cache() / "actions", cache() / "actions.bazelrc"
    # A user's own `build` line overrides `common`. No output may live in the shared folder alone.
    text = f"common --disk_cache={shlex.quote(str(folder))} --remote_download_outputs=all\n"
    if not bazelrc.exists() or bazelrc.read_text() != text:
        folder.mkdir(parents=True, exist_ok=True)
        bazelrc.write_text(text)
    elif time.time() - bazelrc.stat().st_mtime > _SECONDS_BETWEEN_TRIMS:
        bazelrc.touch()
        trim(folder, _LIMIT_BYTES)
    return bazelrc


if __name__ == "__main__":
    print(prepare())
