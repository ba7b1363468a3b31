"""What becomes of a gap, and of each result: an error, a warning, or a line of an audit."""

import contextlib
import inspect
import itertools
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

from samebits._core.errors import BadTypeError, Error
from samebits._core.fingerprint import fingerprint
from samebits._mode.audit import Audit, Gap, Step
from samebits._torch import private

_NOT_USERS = ("torch", "samebits", "contextlib")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

# What to do about a gap, by the first of these that its description holds.
_ADVICE = {
    "torch.amp": "Give torch.autocast and GradScaler the device that the tensors are on",
    "complex32": "Use float32 or complex64",
    ".step": "Use floating parameters, with dense gradients of their shape and dtype",
    "complex": "Keep the real and imaginary parts in real tensors",
    "sparse": "Use a dense tensor",
    "generator": "Use a generator on the CPU, which serves every device",
    "PREMUL_SUM": "Multiply and then use SUM, as FSDP's set_force_sum_reduction_for_comms does",
    "": "Write it in the operators that docs/coverage.md lists, or load its result from a file",
}


def _callers() -> Iterator[FrameType]:
    """Those outside torch and samebits, innermost first. A thread of torch's own has none."""
    frame = inspect.currentframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_USERS:
            yield frame
        frame = frame.f_back


def _is_installed(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return "-packages/" in file or file.startswith((_STANDARD_LIBRARY, "<frozen "))


def _users_frame() -> FrameType | None:
    """The innermost caller that is not in an installed library, if there is one."""
    return next(itertools.filterfalse(_is_installed, _callers()), None) or next(_callers(), None)


def _is_printing() -> bool:
    return any(
        frame.f_globals.get("__name__") == private.PRINTER
        for frame, _ in traceback.walk_stack(None)
    )


def _line(frame: FrameType | None) -> tuple[str, int]:
    return ("<backward>", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def _source() -> str:
    """The line that called an operator, and then the user's own if that is in a library."""
    frames = dict.fromkeys([next(_callers(), None), _users_frame()])
    lines = ", called from ".join("{}:{}".format(*_line(frame)) for frame in frames)
    node = private.current_autograd_node()
    return lines + ("" if node is None else f", in {node.name()}")


def _advice(gap: Gap) -> str:
    text = f"{gap.operator} {gap.detail}"
    return next(advice for word, advice in _ADVICE.items() if word in text)


class Witness:
    """Raises at a gap if `strict`, and otherwise warns of it once. With an audit, it lists it."""

    def __init__(self, strict: bool, audit: Audit | None) -> None:
        self.strict = strict
        self.audit = audit
        self._seen: set[object] = set()

    def gap(self, operator: str, detail: str) -> None:
        """Hears that stock torch is about to run something."""
        if _is_printing():
            return
        gap = Gap(operator, detail, _source())
        identity = (operator, detail) if self.audit is None else gap
        if self.strict and self.audit is None:
            raise Error(
                f"reproducible: {gap}. {_advice(gap)}. samebits.audit lists every gap, and"
                " strict=False leaves them to torch"
            ) from None
        if identity in self._seen:
            return
        self._seen.add(identity)
        if self.audit is not None:
            self.audit.gaps.append(gap)
        else:
            text = f"reproducible: {gap}. torch runs it, so results may differ between machines"
            frame = _users_frame()
            # As warnings.warn does, so that Python's filters can hush it in a later block.
            seen = frame and frame.f_globals.setdefault("__warningregistry__", {})
            warnings.warn_explicit(text, UserWarning, *_line(frame), registry=seen)

    def digest(self, values: Any) -> str:
        """The fingerprint of the tensors and numbers in a nest, less any that have none."""
        parts = []
        for each in private.leaves_of(values):
            if each is not None:
                with contextlib.suppress(BadTypeError):
                    parts.append(fingerprint(each))
        return fingerprint(parts)

    def record(self, operator: str, inputs: str, result: Any) -> None:
        """Adds an operator to the audit, given the digest of its inputs."""
        if self.audit is not None:
            self.audit.steps.append(Step(operator, _source(), inputs, self.digest(result)))
