"""A pytest plugin that lets a new process go on where a hang, a crash or a CUDA error ended one.

It notes each case in a journal as the case starts, and leaves out those that the journal holds.
"""

import faulthandler
import os
import sys
from pathlib import Path

import pytest

FINISHED = "finished"  # The journal's last line, once every case has had its turn.


def _cuda_is_broken() -> bool:
    """After an illegal access, every CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


class _Journal:
    def __init__(self, path: Path, seconds: float) -> None:
        self._path, self._seconds = path, seconds

    def _note(self, line: str) -> None:
        with self._path.open("a") as file:
            print(line, file=file)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        started = set(self._path.read_text().splitlines())
        items[:] = [item for item in items if item.nodeid not in started]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._note(nodeid)
        # A thread of its own ends the process, since a wait for the GPU heeds no signal.
        faulthandler.dump_traceback_later(self._seconds, exit=True)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            print(f"\n{report.longreprtext}", flush=True)
            if _cuda_is_broken():
                os._exit(1)

    def pytest_sessionfinish(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._note(FINISHED)


def pytest_addoption(parser: pytest.Parser) -> None:
    """The runner gives both."""
    parser.addoption("--journal", type=Path, help="An existing file.")
    parser.addoption("--case-seconds", type=float, help="How long a case may take.")


def pytest_configure(config: pytest.Config) -> None:
    """Starts the journal."""
    config.pluginmanager.register(_Journal(config.option.journal, config.option.case_seconds))
