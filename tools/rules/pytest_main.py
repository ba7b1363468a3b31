"""Runs pytest under Bazel's test protocol."""

import os
import sys

import pytest


def main() -> int:
    """Keeps all scratch files in the test's own folder, and reports each case to Bazel."""
    scratch = os.environ["TEST_TMPDIR"]
    for variable in ("HYPOTHESIS_STORAGE_DIRECTORY", "MPLCONFIGDIR", "TMPDIR"):
        os.environ[variable] = scratch
    options = ["--config-file=pyproject.toml", f"--junitxml={os.environ['XML_OUTPUT_FILE']}"]
    if selection := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        options += ["-k", selection]
    return pytest.main(options + sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
