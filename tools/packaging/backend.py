"""The PEP 517 backend: `pip install .` builds //:wheel with the pinned Bazel.

Each config setting is a Bazel flag, so `--config-settings=config=nocuda` is `--config=nocuda`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_Settings = dict[str, str | list[str]] | None


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def _flags(settings: _Settings) -> list[str]:
    return [
        f"--{name}={value}"
        for name, values in (settings or {}).items()
        for value in ([values] if isinstance(values, str) else values)
    ]


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    """Builds the wheel for this interpreter, leaving no server and no output folder behind."""
    environment = os.environ | {"SAMEBITS_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory() as scratch:
        bazel = ["tools/bazel", f"--output_base={scratch}/output"]
        build = ["build", "//:wheel", f"--symlink_prefix={scratch}/"]
        try:
            status = subprocess.call([*bazel, *build, *_flags(config_settings)], env=environment)
            if status != 0:
                sys.exit("samebits: the build failed; the cause is printed above")
            (wheel,) = Path(scratch, "bin/wheel").glob("*.whl")
            shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
        finally:
            subprocess.call([*bazel, "shutdown"], env=environment)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    """Archives the sources."""
    tools = _output(sys.executable, "tools/provision.py", "wheel_tools")
    script = "tools/packaging/archives.py"
    return _output(f"{tools}/bin/python", "-I", script, "sdist", sdist_directory)
