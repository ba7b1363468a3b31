"""Copies the licence of a pinned package, as its makers ship it.

Usage: python3 licenses.py FOLDER PACKAGE OUTPUT, where tools/provision.py has filled FOLDER
"""

import sys
from pathlib import Path


def license_of(folder: Path, package: str) -> bytes:
    """All the licence files of a package from PyPI or conda-forge."""
    places = list(folder.glob(f"{package}-[0-9]*.dist-info/licenses"))
    # conda leaves licences out of a prefix, in the package that it unpacked.
    for record in folder.glob(f"conda-meta/{package}-[0-9]*.json"):
        places.append(folder.parent / "conda/packages" / record.stem / "info/licenses")
    files = sorted(file for place in places for file in place.rglob("*") if file.is_file())
    if not files:
        sys.exit(f"samebits: found no licence of {package}. Delete {folder} to install it again.")
    return b"\n".join(file.read_bytes() for file in files)


if __name__ == "__main__":
    Path(sys.argv[3]).write_bytes(license_of(Path(sys.argv[1]), sys.argv[2]))
