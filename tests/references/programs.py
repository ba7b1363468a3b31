"""Map programs, a whole array and a step at a time in NumPy, with conversions in exact numbers."""

import numpy as np

from samebits._core import dtypes
from tests.bits import assert_same
from tests.references.formulas import EXACT
from tests.references.halves import narrowed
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


def _stored(x, dtype):
    if dtype in ("float32", "float64"):
        return _loaded(x, dtype)
    if dtype.startswith("complex"):  # One part, for now.
        return _loaded(x, np.finfo(dtype).dtype).astype(dtype)
    if dtype == "bool":
        return x != 0
    if dtype in dtypes.INTEGERS:
        whole = [int(min(max(v, -(2**63)), 2**63 - 1)) if v == v else 0 for v in x.ravel().tolist()]
        return np.array(whole, np.int64).astype(dtype).reshape(x.shape)
    return narrowed(x, dtype)


def _promoted(program, dtype, operands):
    if program.startswith("in "):
        return program[3 : program.index(";")]
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    floating = [each for each in arrays if dtypes.name_of(each.dtype) in dtypes.REALS]
    names = {dtypes.name_of(each.dtype) for each in [x for x in floating if x.ndim] or floating}
    if len(names) > 1:
        return "float64" if "float64" in names else "float32"
    return names.pop() if names else dtype


def _run(program, dtype, operands, stored_as=None):
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    storage = _promoted(program, dtype, operands)
    dtype = "float64" if storage == "float64" else "float32"
    statements = [each.split() for each in program.split(";")[program.startswith("in ") : -1]]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    values = {f"${i}": _loaded(each, dtype) for i, each in enumerate(operands)}
    value = lambda word: values[word] if word in values else np.array(float(word), dtype)  # noqa: E731
    results = []
    for name, *words in statements:
        if name == "store":
            whole = np.broadcast_to(value(words[0]), shape)
            results.append(_stored(whole, stored_as or (*words, storage)[1]))
            continue
        arguments = np.broadcast_arrays(*map(value, words))
        if name == "where":
            found = np.where(*arguments)
        else:
            found = canonical(_STEPS[name](*arguments).astype(dtype))
        values[f"%{len(values) - len(operands)}"] = found
    return results


def _map(program, dtype, out, *operands):
    results = _run(program, dtype, operands, None if out is None else dtypes.name_of(out.dtype))
    for place, each in enumerate(results):
        if each.dtype.kind == "c":
            each.imag = results.pop(place + 1).real
    return results if len(results) > 1 else results[0]


def _map_sum(program, dtype, dims, keepdim, mean, *operands):
    storage = _promoted(program, dtype, operands)
    terms = _run(program, dtype, operands, "float64" if storage == "float64" else "float32")
    rows = as_rows(*terms, dims, keepdim)
    totals = ordered_sum(rows) / rows.dtype.type(rows.shape[-1] if mean else 1)
    return _stored(canonical(totals), storage)


def _map_sum_where(wanted, program, dtype, dims, *rest):
    totals = _map_sum(program, dtype, dims, True, *rest)
    return np.where(wanted, totals, np.zeros_like(totals))


@np.errstate(all="ignore")
def check(case, result):
    if case.operator == "_refuse":
        assert result == ()
    else:
        assert_same(result, globals()[case.operator](*case.arguments()))
