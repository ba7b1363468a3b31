"""Installs groups of tools/pins.toml into a cache, and prints the folder of each.

Usage: python3 tools/provision.py GROUP...

This runs before anything else is installed, so it needs only the standard library and pip.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

_PINS = Path(__file__).resolve().with_name("pins.toml")


def cache() -> Path:
    """Returns the folder that holds everything installed or built."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "samebits"
    return Path(os.environ.get("SAMEBITS_CACHE") or default).resolve()


def _pip(*arguments: str | Path) -> None:
    # The user's index and certificate settings apply, but not those that choose a destination.
    overrides = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_ROOT_USER_ACTION": "ignore"}
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | overrides)


def _install_pip(packages: list[str], folder: Path) -> None:
    _pip("install", "--only-binary=:all:", "--no-deps", "--target", folder, *packages)


def _install_venv(packages: list[str], folder: Path) -> None:
    # Debian ships ensurepip apart from Python, so the outer pip fills the environment.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    _pip("--python", folder / "bin/python", "install", "--only-binary=:all:", *packages)


def _install_conda(packages: list[str], folder: Path) -> None:
    script = Path(__file__).resolve().with_name("conda_install.py")
    subprocess.run(
        [sys.executable, script, folder, cache() / "conda", *packages],
        check=True,
        stdout=sys.stderr,
        env=os.environ | {"PYTHONPATH": str(provision("rattler"))},
    )


_INSTALLERS = {
    "pip": _install_pip,
    "extra": _install_pip,
    "venv": _install_venv,
    "conda": _install_conda,
}


def provision(group: str) -> Path:
    """Returns the folder of a group of pins, installing it first if the cache lacks it.

    The folder's name holds a hash of the pins, so checkouts with different pins share one cache.
    """
    groups = tomllib.loads(_PINS.read_text())
    if group not in groups:
        sys.exit(f"samebits: no group '{group}' in {_PINS}; it has {', '.join(groups)}")
    ((kind, packages),) = groups[group].items()
    identity = [kind, *packages, os.uname().machine]
    if kind in ("venv", "extra"):
        identity += [sys.base_prefix, sys.version]
    folder = cache() / f"{group}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"

    # Prefixes and environments cannot be moved, so a marker stands in for an atomic rename.
    marker = folder / ".complete"
    if marker.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            print(f"samebits: installing '{group}' into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                _INSTALLERS[kind](packages, folder)
            except subprocess.CalledProcessError:
                sys.exit(f"samebits: could not install '{group}'; the cause is printed above")
            marker.touch()
    return folder


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(provision(name))
