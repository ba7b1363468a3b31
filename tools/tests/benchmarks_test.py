import torch

from benchmarks import report, run
from benchmarks.row import Contest, Row


def _offline():
    raise OSError("no network\nand some advice")


def test_rows_that_fail_do_not_stop_the_others(monkeypatch):
    def against_ones(ours):
        return lambda: Contest(lambda: ours(2), {"torch": lambda: torch.ones(2)})

    rows = [
        Row("offline", _offline),
        Row("wrong", against_ones(torch.zeros)),
        Row("right", against_ones(torch.ones)),
    ]
    monkeypatch.setattr(run, "find_rows", lambda *_: [("family", row) for row in rows])
    offline, wrong, right = run.run("cpu", "", [1], rounds=2)
    assert report.line(offline) == "| offline | 1 | **failed** | | | | OSError: no network |"
    assert wrong.cause.startswith("AssertionError")
    assert right.fastest_peer == "torch"
