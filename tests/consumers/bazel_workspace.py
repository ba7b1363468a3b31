"""Builds and runs a program in another Bazel workspace. That cannot be done inside a test.

tools/bazel run //tests/consumers:bazel_workspace
"""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.consumers import service


def main():
    repository = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "service")
        folder.mkdir()
        service.copy_to(folder)
        (folder / "samebits").symlink_to(repository)
        (folder / ".bazelignore").write_text("samebits\n")
        command = [repository / "tools/bazel", "--batch", f"--output_base={scratch}/output"]
        command += ["build", "//:service", "--noenable_bzlmod", "--@samebits//tools:cuda=false"]
        command += ["--repository_disable_download", "--noincompatible_sandbox_hermetic_tmp"]
        command += [f"--{k}={flag}" for k in ("copt", "linkopt") for flag in service.HOSTILE_FLAGS]
        # The least optimization under which GCC still fuses. It compiles in half the time.
        command += ["--per_file_copt=.*@-O1,-fexpensive-optimizations"]
        subprocess.run(command, cwd=folder, check=True)
        service.assert_gives_pythons_bits(folder / "bazel-bin/service", folder)
    print("The other workspace's program gives Python's bits.")


if __name__ == "__main__":
    main()
