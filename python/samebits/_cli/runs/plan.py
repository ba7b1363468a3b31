"""What `samebits run` asks of each process of a program. It travels in the environment."""

import dataclasses
import json
import os

VARIABLE = "SAMEBITS_RUN"


@dataclasses.dataclass(frozen=True)
class Plan:
    """The options of one run. Its paths are absolute, since a program may change its folder.

    Attributes:
        seed: That of rank 0.
        strict: Whether a gap is an error.
        log: Where to write a log.
        every: How many steps lie between two of its lines.
        expect: The log that the run must follow.
        last_step: The step after which to stop.
        audit: Where to write the audit of the steps up to that.
        first_audited: The first of those steps.
        root: The ID of the process that was started by hand.
        claims: A folder with a file for each process that has taken a step.
    """

    seed: int = 0
    strict: bool = True
    log: str | None = None
    every: int = 1
    expect: str | None = None
    last_step: int | None = None
    audit: str | None = None
    first_audited: int = 1
    root: int = 0
    claims: str | None = None

    @property
    def counts_steps(self) -> bool:
        """Whether anything depends on the optimizers' steps."""
        return bool(self.log or self.expect or self.last_step)

    def variables(self) -> dict[str, str]:
        """What `inherited` reads."""
        return {VARIABLE: json.dumps(dataclasses.asdict(self))}


def inherited() -> Plan:
    """The plan of the run that this process is a part of."""
    return Plan(**json.loads(os.environ[VARIABLE]))


def given_rank() -> int | None:
    """This process's rank, if torchrun or another launcher has given it one."""
    text = os.environ.get("RANK", "")
    return int(text) if text.isdecimal() else None
