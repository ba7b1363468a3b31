"""Map programs, a whole array and a step at a time in NumPy, with conversions in exact numbers."""

import math

import numpy as np

from samebits._core import dtypes
from tests.bits import assert_same
from tests.references.formulas import EXACT
from tests.references.ranges import rounded
from tests.references.reductions import as_rows, canonical, ordered_sum

_STEPS = EXACT | {"add": np.add, "multiply": np.multiply}


def _loaded(x, dtype):
    if not isinstance(x, np.ndarray):
        return np.array(x, dtype)
    if x.dtype == np.float16:  # NumPy's own widening may quieten a NaN.
        words = x.view(np.uint16).astype(np.uint32)
        nans = (words >> 15 << 31 | 0xFF << 23 | (words & 0x3FF) << 13).view(np.float32)
        x = np.where(np.isnan(x), nans, x.astype(np.float32))
    x = dtypes.widened(x)
    return x if x.dtype == dtype else canonical(x.astype(dtype))


def _half(x, dtype):
    largest = 65504 if dtype == "float16" else 255 * 2**120
    nearest = abs(rounded(x, dtype)) if math.isfinite(x) else math.inf
    return math.nan if x != x else math.copysign(nearest if nearest <= largest else math.inf, x)


def _stored(x, dtype):
    if dtype in ("float32", "float64"):
        return _loaded(x, dtype)
    if dtype == "bool":
        return x != 0
    if dtype in dtypes.INTEGERS:
        whole = [int(min(max(v, -(2**63)), 2**63 - 1)) if v == v else 0 for v in x.ravel().tolist()]
        return np.array(whole, np.int64).astype(dtype).reshape(x.shape)
    singles = np.array([_half(v, dtype) for v in x.ravel().tolist()], np.float32).reshape(x.shape)
    if dtype == "float16":
        return singles.astype(dtype)
    return (singles.view(np.uint32) >> 16).astype(np.uint16).view(dtypes.BFLOAT16)


def _run(program, dtype, operands, stored_as=None):
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    floating = [each for each in arrays if dtypes.name_of(each.dtype) in dtypes.REALS]
    if sizes := [each.itemsize for each in [each for each in floating if each.ndim] or floating]:
        dtype = "float64" if 8 in sizes else "float32"
    statements = [each.split() for each in program.split(";")[:-1]]
    if statements[0][0] == "in":
        dtype = statements.pop(0)[1]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    values = {f"${i}": _loaded(each, dtype) for i, each in enumerate(operands)}
    value = lambda word: values[word] if word in values else np.array(float(word), dtype)  # noqa: E731
    results = []
    for name, *words in statements:
        if name == "store":
            whole = np.broadcast_to(value(words[0]), shape)
            results.append(_stored(whole, stored_as or (*words, dtype)[1]))
            continue
        arguments = np.broadcast_arrays(*map(value, words))
        if name == "where":
            found = np.where(*arguments)
        else:
            found = canonical(_STEPS[name](*arguments).astype(dtype))
        values[f"%{len(values) - len(operands)}"] = found
    return results


def _map(program, dtype, out, *operands):
    results = _run(program, dtype, operands, None if out is None else out.dtype.name)
    return results if len(results) > 1 else results[0]


def _map_sum(program, dtype, dims, keepdim, mean, *operands):
    rows = as_rows(*_run(program, dtype, operands), dims, keepdim)
    return canonical(ordered_sum(rows) / rows.dtype.type(rows.shape[-1] if mean else 1))


def _map_sum_where(wanted, program, dtype, dims, *rest):
    return np.where(wanted, _map_sum(program, dtype, dims, True, *rest), 0)


@np.errstate(all="ignore")
def check(case, result):
    if case.operator == "_refuse":
        assert result == ()
    else:
        assert_same(result, globals()[case.operator](*case.arguments()))
