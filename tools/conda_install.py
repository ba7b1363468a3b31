"""Installs conda-forge packages as a prefix. tools/provision.py runs this with rattler in reach.

Usage: conda_install.py PREFIX DOWNLOADS SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(prefix: Path, downloads: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        [os.environ.get("SAMEBITS_CONDA_CHANNEL") or "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's threads can outlive the interpreter and crash it as it shuts down.
    os._exit(0)
