"""What a process does after each step of an optimizer: log it, check it, audit it or stop."""

import contextlib
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from samebits._cli.runs import comparing, header, logs, parameters
from samebits._cli.runs.claims import Claim
from samebits._cli.runs.plan import Plan
from samebits._core.errors import Error
from samebits._mode import blocks, keys
from samebits._mode.audit import Audit
from samebits._mode.state import Block
from samebits._torch import private


def exit_at_once(status: int) -> NoReturn:
    """Where SystemExit would be ignored, or would end only a thread."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    os._exit(status)


def tell(*lines: str) -> None:
    """Prints in one write, so that the ranks' messages do not mix."""
    print("samebits: " + "\n".join(lines) + "\n", end="", file=sys.stderr, flush=True)


def is_within_a_step() -> bool:
    """For a hook: whether its step is part of another, as a subclass's or a wrapper's is."""
    frame = inspect.currentframe()
    callers = [each for each, _ in traceback.walk_stack(frame)]
    return sum(each.f_code is private.CODE_OF_A_STEP for each in callers) > 1


class _Expectation:
    """Follows one process's part of the log that was given to --expect."""

    def __init__(self, plan: Plan, first: str, claim: Claim, ours: dict[str, Any]) -> None:
        self._claim, self._last_step, self._agreed = claim, plan.last_step, 0
        self._path = claim.member.file(first)
        log = logs.Log(self._path) if self._path.exists() else None
        if log is None and claim.member.process == 1:
            claim.report(f"there is no {self._path} to compare rank {claim.member.rank} with")
            raise Error(f"run: there is no {self._path}; copy the logs of all ranks")
        self._steps: Iterator[logs.Step] = log.steps() if log else iter(())
        theirs = log.header if log else {}
        # This run compares at that log's interval, whatever its own.
        ours = theirs | ours | {"every": theirs.get("every")}
        self._headers = comparing.compare_headers(ours, theirs)
        self._is_past_the_end = False
        self._advance()

    def _advance(self) -> None:
        self.due = next(self._steps, None)
        if self.due is None or self.due.step > (self._last_step or self.due.step):
            self._claim.report("")
        else:
            end = comparing.ending("this run", self._claim.member, self.due.step, self._agreed)
            self._claim.report(f"{end.report}; {self._path} goes on")

    def is_due(self, number: int) -> bool:
        """Whether the log has the step."""
        if self.due is None and not self._is_past_the_end:
            self._is_past_the_end = True
            tell(f"{self._path} ends before {self._claim.member.at(number)}: no more is compared")
        return self.due is not None and self.due.step == number

    def is_met_by(self, step: logs.Step) -> bool:
        """Compares a step that is due, and reports a difference."""
        assert self.due is not None
        member = self._claim.member
        if parting := comparing.compare_steps(step, self.due, member, self._agreed):
            self._claim.report(f"stopped at {member.at(step.step)}, which differs in {self._path}")
            tell(parting.report, *self._headers, parting.advice())
            return False
        self._agreed = step.step
        self._advance()
        return True


class Steps:
    """The steps of one process. Nothing is opened until the first."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._lock = threading.Lock()
        self._count = 0
        self._status: int | None = None
        self._member = logs.Member()
        self._names = parameters.Names()
        self._expectation: _Expectation | None = None
        self._audit = Audit()
        self._block: Block | None = None

    def _append(self, line: str, mode: str = "a") -> None:
        """Closing the file each time leaves nothing for a kill to lose, or for a fork to copy."""
        if self.plan.log is not None:
            path = self._member.file(self.plan.log)
            try:
                with path.open(mode, encoding="ascii") as file:
                    file.write(line)
            except OSError as error:
                raise Error(f"run: cannot write the log {path}: {error.strerror}") from None

    def write_header(self, member: logs.Member, params: list[torch.Tensor]) -> dict[str, Any]:
        """Starts the log, if there is one."""
        self._member = member
        described = header.describe(self.plan, params)
        self._append(logs.header_line(described), "w")
        return described

    def _begin(self, params: list[torch.Tensor]) -> None:
        assert self.plan.claims is not None
        claim = Claim(self.plan.claims, header.rank_and_ranks()[0])
        described = self.write_header(claim.member, params)
        if self.plan.expect is not None:
            self._expectation = _Expectation(self.plan, self.plan.expect, claim, described)

    def follow_audit(self) -> None:
        """Opens the audit if the next step is its first."""
        if self.plan.audit is not None and self._count + 1 == self.plan.first_audited:
            self._block = blocks.new(False, self._audit)
            blocks.enter(self._block)

    def _finish(self) -> None:
        text = f"stopped after {self._member.at(self._count)}"
        if self.plan.audit is not None and self._block is not None:
            blocks.leave(self._block, has_failed=True)
            path = self._member.file(self.plan.audit)
            self._audit.save(path)
            text += f", and wrote {path}, with {self._audit}"
        tell(text)

    def _fingerprints(self, optimizer: torch.optim.Optimizer) -> logs.Step:
        named = self._names.of(optimizer.param_groups)
        with torch.no_grad(), private.without_dispatch_modes():
            found = keys.suspended(parameters.fingerprints)(list(named.values()))
        return logs.Step(
            self._count, type(optimizer).__name__, dict(zip(named, found, strict=True))
        )

    def _take(self, optimizer: torch.optim.Optimizer) -> int | None:
        """The exit status, if the process is to stop."""
        if self._count == 0:
            self._begin([param for group in optimizer.param_groups for param in group["params"]])
        self._count += 1
        is_logged = self.plan.log is not None and self._count % self.plan.every == 0
        expectation = self._expectation
        is_due = expectation is not None and expectation.is_due(self._count)
        if is_logged or is_due:
            step = self._fingerprints(optimizer)
            if is_logged:
                self._append(step.line())
            if expectation is not None and is_due and not expectation.is_met_by(step):
                return 1
        if self._count == self.plan.last_step:
            self._finish()
            return 0
        self.follow_audit()
        return None

    def after(self, optimizer: torch.optim.Optimizer) -> None:
        """Hears of a step that has been taken."""
        with self._lock:
            if self._status is not None:  # The program has caught SystemExit, and gone on.
                exit_at_once(self._status)
            self._status = self._take(optimizer)
            if self._status is None:
                return
        if threading.current_thread() is not threading.main_thread():
            exit_at_once(self._status)
        raise SystemExit(self._status)
