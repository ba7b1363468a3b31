"""Comparing arrays, and nests of them."""

import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from samebits._core import dtypes, native
from samebits._core.errors import BadTypeError, BadValueError

Path = tuple[Any, ...]

# The rtol and atol of torch.testing. Other dtypes must be equal.
_DEFAULTS = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
_ENDLESS_ULPS = 2**64 - 1
_MOST_REPORTS = 20


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` found. `str` of it is a report.

    The distances are taken over the elements that differ. A NaN is infinitely far from a number,
    and at no distance from another NaN.

    Attributes:
        count: How many elements differ.
        total: How many were compared.
        first: The index of the first that differs, or None. In a nest, the keys come before it.
        worst: That of the first with the largest absolute distance.
        absolute: The largest |actual − expected|.
        relative: The largest |actual − expected| / |expected|.
        ulps: The most steps through the dtype's values, or None if the dtypes are not the same.

    Example:
        >>> samebits.testing.compare({"w": np.float32([1, 2])}, {"w": np.float32([1, 3])}).worst
        ('w', 1)
    """

    __module__ = "samebits.testing"

    count: int = 0
    total: int = 0
    first: Path | None = None
    worst: Path | None = None
    absolute: float = 0.0
    relative: float = 0.0
    ulps: float | None = 0
    _report: str = dataclasses.field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._report or f"0 of {self.total} elements differ"


@dataclasses.dataclass(frozen=True)
class Rule:
    """When two things differ. With `exact`, their elements differ if their bits do."""

    name: str
    exact: bool = True
    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    check_dtype: bool = True
    check_device: bool = False
    sides: tuple[str, str] = ("actual", "expected")

    def __post_init__(self) -> None:
        if (self.rtol is None) != (self.atol is None):
            raise BadValueError(f"{self.name}: give both rtol and atol, or neither")

    def findings(self, actual: Any, expected: Any, path: Path = ()) -> Iterator[Comparison | str]:
        """A comparison for each pair of arrays, and a sentence for each other kind of mismatch."""
        if isinstance(actual, Mapping) and isinstance(expected, Mapping):
            ours, theirs = dict.fromkeys(actual), dict.fromkeys(expected)
            for key in theirs | ours:
                if key in ours and key in theirs:
                    yield from self.findings(actual[key], expected[key], (*path, key))
                else:
                    yield f"{_label((*path, key))}only in {self.sides[key in theirs]}"
        elif _is_sequence(actual) and _is_sequence(expected):
            if len(actual) != len(expected):
                yield f"{_label(path)}length {len(actual)}, expected {len(expected)}"
            for key, pair in enumerate(zip(actual, expected, strict=False)):
                yield from self.findings(pair[0], pair[1], (*path, key))
        else:
            a, b = self._as_array(actual), self._as_array(expected)
            if a is not None and b is not None:
                typed = self.exact or not any(type(x) in _NUMBERS for x in (actual, expected))
                yield self._mismatch(a, b, path, typed) or self._compare(a, b, path)
            elif a is not None or b is not None or type(actual) is not type(expected):
                yield f"{_label(path)}{_kind(actual)}, expected {_kind(expected)}"
            elif actual != expected:
                yield f"{_label(path)}{actual!r:.200}, expected {expected!r:.200}"

    def _as_array(self, x: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(x, torch.Tensor):
            if x.is_meta or x.is_nested or x.is_quantized:
                raise BadTypeError(f"{self.name}: cannot take a meta, nested or quantized tensor")
            return x.detach() if x.layout == torch.strided else x.detach().to_dense()
        if isinstance(x, np.ndarray):
            return x
        if isinstance(x, (*_NUMBERS, np.generic)) and not isinstance(x, str | bytes):
            array = np.asarray(x)
            return None if array.dtype == object else array
        return None

    def _mismatch(self, a: Any, b: Any, path: Path, typed: bool) -> str | None:
        names = dtypes.name_of(a.dtype), dtypes.name_of(b.dtype)
        known = all(name in dtypes.NAMES for name in names)
        for what, (ours, theirs), checked in (
            ("shape", (tuple(a.shape), tuple(b.shape)), True),
            ("dtype", names, (self.check_dtype and typed) or not known),
            ("device", (str(a.device), str(b.device)), self.check_device),
        ):
            if checked and ours != theirs:
                return f"{_label(path)}{what} {ours}, expected {theirs}"
        return None

    def _compare(self, a: Any, b: Any, path: Path) -> Comparison:
        if str(a.device) != str(b.device):
            a, b = (x if isinstance(x, np.ndarray) else x.cpu() for x in (a, b))
        names = [dtypes.name_of(x.dtype) for x in (a, b)]
        rtol, atol = self.rtol, self.atol
        if names[0] not in dtypes.NAMES:
            a, b, rtol, atol = _bytes(a), _bytes(b), None, None
            note = f", counting the bytes of {names[0]}"
        elif self.exact:
            note = ""
        else:
            if rtol is None:
                rtol, atol = map(max, *(_DEFAULTS.get(name, (0, 0)) for name in names))
            note = f", with rtol={rtol} and atol={atol}"
        count, first, worst, absolute, relative, ulps = native.raw["compare"](
            a, b, rtol, atol, self.equal_nan
        )
        total = math.prod(a.shape)
        if count == 0:
            return Comparison(total=total, ulps=ulps)
        if ulps == _ENDLESS_ULPS and names[0] in _DEFAULTS:
            ulps = math.inf
        report = (
            f"{_label(path)}{count} of {total} elements differ ({count / total:.1%}){note}\n"
            f"  first at {first}: {_pair(a, b, first)}\n"
            f"  worst at {worst}: {_pair(a, b, worst)}\n"
            f"  largest distance: {absolute:.3g} absolute, {relative:.3g} relative"
            + ("" if ulps is None else f", {ulps} ULP")
        )
        return Comparison(
            count, total, (*path, *first), (*path, *worst), absolute, relative, ulps, report
        )


_NUMBERS = (bool, int, float, complex)


def _is_sequence(x: Any) -> bool:
    return isinstance(x, Sequence) and not isinstance(x, str | bytes | bytearray)


def _kind(x: Any) -> str:
    return "a mapping" if isinstance(x, Mapping) else type(x).__name__


def _label(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path) + (": " if path else "")


def _bytes(x: Any) -> Any:
    """The same memory, with each element as a last dim of bytes."""
    if not isinstance(x, np.ndarray):
        return x[..., None].contiguous().view(sys.modules["torch"].uint8)
    if x.dtype.hasobject:
        raise BadTypeError("compare: cannot take an array of Python objects")
    return np.ascontiguousarray(x[..., None]).view(np.uint8)


def _pair(a: Any, b: Any, index: Path) -> str:
    elements = [x[(*index, None)] for x in (a, b)]
    texts = [repr((dtypes.widened(x) if isinstance(x, np.ndarray) else x).item()) for x in elements]
    if texts[0] == texts[1] and "nan" in texts[0]:
        for i, x in enumerate(elements):
            plain = x if isinstance(x, np.ndarray) else x.resolve_conj().resolve_neg()
            texts[i] += f" (0x{bytes(_bytes(plain)[0].tolist())[::-1].hex()})"
    return ", expected ".join(texts)


def differs(finding: Comparison | str) -> bool:
    """Whether a finding is a mismatch."""
    return isinstance(finding, str) or finding.count > 0


def _report(findings: Sequence[Comparison | str]) -> str:
    reports = [str(finding) for finding in findings if differs(finding)]
    if len(reports) > _MOST_REPORTS:
        reports[_MOST_REPORTS:] = [f"and {len(reports) - _MOST_REPORTS} more"]
    return "\n".join(reports)


def compare(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> Comparison:
    """Finds which elements differ, and by how much, in one native pass over each pair of arrays.

    Elements differ if their bits do, or for two dtypes if their values do. Given `rtol` and `atol`,
    they differ unless `samebits.isclose` holds.

    Args:
        actual: A tensor, an array, a number, or a nest of mappings and sequences of them.
        expected: Something of the same form, on any device.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        equal_nan: With tolerances, whether two NaNs are close.

    Raises:
        Error: If shapes, keys, lengths or values that are not numbers differ.

    Example:
        >>> found = samebits.testing.compare(np.array([1, 2.5, 3]), np.array([1, 2.0, 3]))
        >>> found.count, found.first, found.absolute, found.relative
        (1, (1,), 0.5, 0.25)
    """
    rule = Rule("compare", rtol is None, rtol, atol, equal_nan, check_dtype=False)
    findings = list(rule.findings(actual, expected))
    parts = [each for each in findings if not isinstance(each, str)]
    if len(parts) < len(findings):
        raise BadValueError(f"compare: {_report([x for x in findings if isinstance(x, str)])}")
    wrong = [part for part in parts if part.count] or [Comparison()]
    worst = max(wrong, key=lambda part: part.absolute)
    ulps = [part.ulps for part in parts if part.ulps is not None]
    return Comparison(
        sum(part.count for part in parts),
        sum(part.total for part in parts),
        wrong[0].first,
        worst.worst,
        worst.absolute,
        max(part.relative for part in wrong),
        max(ulps, default=0) if len(ulps) == len(parts) else None,
        _report(parts),
    )


def _assert(rule: Rule, actual: Any, expected: Any, msg: str | Callable[[str], str] | None) -> None:
    __tracebackhide__ = True
    if report := _report(list(rule.findings(actual, expected))):
        raise AssertionError(msg(report) if callable(msg) else f"{msg or rule.name}: {report}")


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = False,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises an AssertionError with `compare`'s report unless |a − b| ≤ atol + rtol · |b| holds.

    Shapes, keys and lengths must match. The tolerances default to torch.testing's for each dtype.
    A string `msg` heads the report, and a function rewrites it.

    Example:
        >>> samebits.testing.assert_close({"w": torch.ones(2) + 1e-6}, {"w": torch.ones(2)})
    """
    __tracebackhide__ = True
    rule = Rule("assert_close", False, rtol, atol, equal_nan, check_dtype, check_device)
    _assert(rule, actual, expected, msg)


def assert_same_bits(
    actual: Any, expected: Any, *, msg: str | Callable[[str], str] | None = None
) -> None:
    """Raises an AssertionError with `compare`'s report unless dtypes, shapes and bits all match.

    So 0.0 differs from −0.0, and a NaN matches only itself. `msg` is as in `assert_close`.

    Example:
        >>> samebits.testing.assert_same_bits([torch.ones(2)], [np.ones(2, np.float32)])
    """
    __tracebackhide__ = True
    _assert(Rule("assert_same_bits"), actual, expected, msg)
