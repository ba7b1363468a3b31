"""The start and the end of each Python process under `samebits run`."""

import os
import sys
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from samebits._cli.runs import claims, comparing, logs, seeds
from samebits._cli.runs.plan import Plan, given_rank, inherited
from samebits._cli.runs.steps import Steps, exit_at_once, is_within_a_step, tell
from samebits._torch import private

_steps: Steps | None = None


def _count_afresh(plan: Plan) -> None:
    global _steps
    _steps = Steps(plan)
    _steps.follow_audit()


@private.uncompiled  # type: ignore[untyped-decorator]
def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if _steps is not None and not is_within_a_step():
        _steps.after(optimizer)


def _absentees(expect: str, present: list[logs.Member]) -> list[str]:
    """A failure for each process of the expected run that has had no counterpart."""
    # Other ranks may be another machine's, or another command's.
    ranks = {member.rank for member in present} or {given_rank() or 0}
    failures = []
    for member in logs.members(expect):
        if member.rank in ranks and member not in present:
            path = member.file(expect)
            if (first := next(logs.Log(path).steps(), None)) is not None:
                end = comparing.ending("this run", member, first.step, 0)
                failures.append(f"{end.report}; {path} goes on")
    return failures


def end() -> None:
    """Called after all other exit handlers. In the first process, it judges the whole run."""
    if _steps is None or os.getpid() != (plan := _steps.plan).root:
        return
    assert plan.claims is not None
    reports = claims.collect(plan.claims)
    failures = [each for each in reports.values() if each]
    first = min(reports, default=logs.Member(given_rank() or 0))
    if not reports:
        _steps.write_header(first, [])
    if plan.expect is not None:
        failures += _absentees(plan.expect, list(reports))
    audit = first.file(plan.audit) if plan.audit else None
    if audit is not None and not (audit.exists() and audit.stat().st_size):
        failures.append(f"this run ends before step {plan.last_step}, so it has left no audit")
    for failure in failures:
        tell(failure)
    if failures and not hasattr(sys, "last_value"):  # An exception sets a status of its own.
        exit_at_once(1)


def start() -> None:
    """Called before the program's first line, with the mode enabled."""
    plan = inherited()
    seeds.start(plan.seed, given_rank() or 0)
    if plan.claims is not None:
        _count_afresh(plan)
        os.register_at_fork(after_in_child=lambda: _count_afresh(plan))
        register_optimizer_step_post_hook(_after_step)
