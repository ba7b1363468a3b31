"""Runs one call by the table, with a close look at its arguments, and reports it if it is a gap."""

from typing import Any

from torch import Tensor

from samebits._core.errors import Error
from samebits._lowerings.table import NotCoveredError
from samebits._mode.overloads import Overload
from samebits._mode.state import in_force
from samebits._mode.survey import Survey, is_dense
from samebits._torch import private


def _choose(overload: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The function for a call. Raises if neither a lowering nor torch may take it."""
    rule = overload.rule
    moves = rule is not None and rule.moves and is_dense(args)
    if overload.pieces is not None or (moves and overload.for_halves is overload.stock):
        return overload.stock
    survey = Survey(args, kwargs)
    lowering = overload.for_halves if survey.half else overload.for_floats
    if moves:
        return lowering
    if overload.ours or survey.meta or (rule is not None and rule.integers and not survey.floating):
        return overload.stock
    if rule is not None:
        survey.check()
        if survey.complex and overload.computes_in_complex(args, kwargs):
            if overload.for_complex is None:
                raise NotCoveredError(survey.complex)
            return overload.for_complex
    return lowering


def run(overload: Overload, /, *args: Any, **kwargs: Any) -> Any:
    """The result of a call."""
    if in_force() is None:
        return overload.stock(*args, **kwargs)
    try:
        return _choose(overload, args, kwargs)(*args, **kwargs)
    except (Error, NotCoveredError) as error:
        return recover(overload, error, args, kwargs)


def _lacks_memory(argument: Any) -> bool:
    return isinstance(argument, Tensor) and private.is_unstored_zero(argument)


def recover(
    overload: Overload, error: BaseException, args: tuple[Any, ...], kwargs: Any = None
) -> Any:
    """Takes over from a lowering that has raised. A gap that is tolerated goes to torch."""
    if isinstance(error, NotCoveredError):
        if (block := in_force()) is not None:
            block.witness.gap(overload.name, str(error))
        return overload.stock(*args, **(kwargs or {}))
    if any(map(_lacks_memory, args)):
        stored = (each.new_zeros(each.shape) if _lacks_memory(each) else each for each in args)
        return run(overload, *stored, **(kwargs or {}))
    if isinstance(error, Error):
        primitive, colon, cause = str(error).partition(": ")
        if colon and (primitive == "map" or primitive.startswith("_")):
            error.args = (f"{overload.title}: {cause}",)
    try:
        raise error
    finally:
        del error  # Or its traceback would hold it, and the tensors, in a cycle.
