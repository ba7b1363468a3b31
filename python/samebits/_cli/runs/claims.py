"""How the processes of a run tell each other apart, and tell the first one how they ended.

Each that takes a step makes a file in a shared folder. While that holds any text, it is the reason
why the run has failed if the process goes no further. So it fails even where a parent
ignores its child's exit status.
"""

import contextlib
import itertools
import shutil
from pathlib import Path

from samebits._cli.runs.logs import Member


class Claim:
    """The next free place among the processes of a rank."""

    def __init__(self, folder: str, rank: int) -> None:
        Path(folder).mkdir(0o700, exist_ok=True)  # A process may outlive the first.
        for process in itertools.count(1):
            self.member = Member(rank, process)
            self._path = Path(folder, f"{rank}-{process}")
            with contextlib.suppress(FileExistsError):
                self._path.touch(exist_ok=False)
                break

    def report(self, failure: str) -> None:
        """Replaces what was reported before."""
        with contextlib.suppress(FileNotFoundError):  # Then nobody is left to read it.
            self._path.write_text(failure, "utf-8")


def collect(folder: str) -> dict[Member, str]:
    """What each process has reported. The folder is removed."""
    reports = {
        Member(*map(int, path.name.split("-"))): path.read_text("utf-8")
        for path in sorted(Path(folder).glob("*-*"))
    }
    shutil.rmtree(folder, ignore_errors=True)
    return reports
