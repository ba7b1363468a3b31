"""Runs the steps of continuous integration, and counts what passed, failed and was skipped.

Each test case of `tools/bazel test //...` counts as one, and so does each other step.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname
from xml.etree import ElementTree

# No optional step starts later than this, so that a cold run on two cores ends in time.
_LAST_START_SECONDS = 28 * 60

_QEMU = {"qemu-x86_64": "qemu-user"}

# The last optional steps, most valuable first, with the Debian package of each program they need.
# The clang and sanitizer checks each build everything again, for which there is no time.
_OTHER_MACHINES = {
    "aarch64": {"aarch64-linux-gnu-g++": "g++-aarch64-linux-gnu", "qemu-aarch64": "qemu-user"},
    "nehalem": _QEMU,
    "haswell": _QEMU,
}


def _run(*command: str | Path, cwd: str | None = None) -> bool:
    return subprocess.call(command, cwd=cwd) == 0


def _count(passed: bool) -> Counter[str]:
    return Counter(["passed" if passed else "failed"])


def _skip(reason: str) -> Counter[str]:
    print(f"skipped: {reason}", flush=True)
    return Counter(["skipped"])


def _outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def count_cases(events: Path) -> Counter[str]:
    """Counts the cases in the reports that a file of Bazel's build events points to."""
    total: Counter[str] = Counter()
    for line in events.read_text().splitlines():
        result = json.loads(line).get("testResult")
        if result is None:
            continue
        cases: Counter[str] = Counter()
        for output in result.get("testActionOutput", []):
            if output["name"] == "test.xml":
                report = ElementTree.parse(url2pathname(urlparse(output["uri"]).path))
                cases.update(map(_outcome, report.iter("testcase")))
        # A program can fail after writing a clean report, as on a leak or a crash at exit.
        if result["status"] != "PASSED":
            cases["failed"] = max(cases["failed"], 1)
        total += cases
    return total


def _tests() -> Counter[str]:
    with tempfile.NamedTemporaryFile() as events:
        flags = ["--keep_going", "--nocache_test_results", f"--build_event_json_file={events.name}"]
        passed = _run("tools/bazel", "test", "//...", *flags)
        cases = count_cases(Path(events.name))
    if not passed:  # What does not build has no report.
        cases["failed"] = max(cases["failed"], 1)
    return cases


def _lint(*linters: str) -> Counter[str]:
    return _count(_run("tools/lint", *linters))


def _pip_install() -> Counter[str]:
    """Installs the last commit as a user would, and runs it away from the checkout and torch."""
    source = f"git+{Path.cwd().as_uri()}"
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin/python")
        return _count(
            _run(sys.executable, "-m", "venv", "--without-pip", folder)
            and _run(sys.executable, "-m", "pip", "--python", python, "install", source)
            and _run(python, "-I", python.with_name("samebits"), "selftest", cwd=folder)
        )


def _other_machine(name: str) -> Counter[str]:
    needs = _OTHER_MACHINES[name]
    if missing := [package for program, package in needs.items() if not shutil.which(program)]:
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            return _skip(f"install the Debian packages {', '.join(missing)}")
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        if not (
            _run(*apt, "update") and _run(*apt, "install", "--no-install-recommends", *missing)
        ):
            return _count(False)
    return _count(_run("tools/check", name))


def main(names: list[str]) -> int:
    """Runs the named steps, or all of them, and returns the exit status."""
    last_start = time.monotonic() + _LAST_START_SECONDS
    steps: dict[str, Callable[[], Counter[str]]] = {
        "format": partial(_lint, "--quick"),
        "mypy": partial(_lint, "mypy"),
        "tests": _tests,
        "clang-tidy": partial(_lint, "clang-tidy"),
        "pip": _pip_install,
        "consumer": lambda: _count(_run("tools/bazel", "run", "//tests/consumers:bazel_workspace")),
        **{name: partial(_other_machine, name) for name in _OTHER_MACHINES},
    }
    if unknown := [name for name in names if name not in steps]:
        sys.exit(f"no step named {', '.join(unknown)}; the steps are {', '.join(steps)}")

    total: Counter[str] = Counter()
    table = []
    for name in names or steps:
        print(f"\n=== {name}", flush=True)
        start = time.monotonic()
        is_late = start > last_start and name in ("pip", "consumer", *_OTHER_MACHINES)
        counts = _skip(f"out of time; run .ci/run {name}") if is_late else steps[name]()
        total += counts
        outcomes = ", ".join(f"{outcome}: {count}" for outcome, count in sorted(counts.items()))
        table.append(f"{name:<12}{time.monotonic() - start:5.0f} s   {outcomes}")

    print("", *table, sep="\n")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
