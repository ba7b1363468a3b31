"""The golden table is right, and holds under every setting that this machine can vary."""

import contextlib
import itertools

import numpy as np
import torch
from absl.testing import parameterized

from samebits import _catalogue
from samebits._cli.selftest import mismatches, to_torch
from samebits._core import dtypes, native
from tests import bits, references

CASES = list(_catalogue.cases())
DENSE = [case for case in CASES if not case.sparse]
OPERATORS = sorted(
    {(family, case.operator) for family in _catalogue.FAMILIES for case in _catalogue.cases(family)}
)
# The normal quantile is documented to 1e-11, which is more ULPs than any other bound.
LOOSE = {("randn", "float64"): 2**18, ("_erfinv", "float64"): 2**18}


@np.errstate(invalid="ignore")
def slightly_wrong(result, ulps):
    """A result that is off in one element, or None if it has no ordinary element to change.

    A float32 or a float64 moves by `ulps`, a power of two, and all else by one step.
    """
    if isinstance(result, bool):
        return not result
    if isinstance(result, int):
        return result + 1
    if isinstance(result, float):
        return result * (1 + 2**-43) if 0 < abs(result) < np.inf else None
    if isinstance(result, tuple):
        return (*result[:-1], result[-1] + 1) if result else None
    if result is None or result.size == 0:
        return None
    wrong = result.copy()
    parts = wrong.reshape(-1)
    parts = parts.view(parts.real.dtype) if parts.dtype.kind == "c" else parts
    place, step = parts.size // 2, 1
    if dtypes.name_of(parts.dtype) in dtypes.REALS:
        sizes = np.abs(dtypes.widened(parts).astype(np.float64))
        ordinary = np.flatnonzero((sizes > 2**-100) & (sizes < 2**100))
        if ordinary.size == 0:
            return None
        # A large element's bound owes the least to terms that cancel.
        place = ordinary[np.argsort(sizes[ordinary])[ordinary.size * 7 // 8]]
        step = ulps if parts.itemsize > 2 else 1
    parts.view(f"u{parts.itemsize}")[place] ^= step
    return wrong


class CatalogueTest(parameterized.TestCase):
    def test_every_operator_has_a_case(self):
        self.assertEqual({case.operator for case in CASES}, set(native.module().operators()))

    def test_table_has_exactly_the_cases(self):
        self.assertCountEqual([case.name for case in CASES], _catalogue.golden())

    @parameterized.parameters(*_catalogue.FAMILIES)
    def test_references_accept_the_golden_results(self, family):
        for case in _catalogue.cases(family):
            try:
                result = case.run()
                self.assertEqual(case.fingerprint(result), _catalogue.golden()[case.name])
                references.check(family, case, result)
            except AssertionError as error:
                error.add_note(case.name)
                raise

    @parameterized.parameters(*OPERATORS)
    def test_references_reject_a_slightly_wrong_result(self, family, operator):
        """Each of the operator's results, in the first case of each dtype that has it."""
        tried, accepted = set(), []
        for case in _catalogue.cases(family):
            if case.operator != operator:
                continue
            result = case.run()
            results = result if isinstance(result, tuple) else (result,)
            for place, right in enumerate(results[: case.pinned]):
                ulps = LOOSE.get((operator, case.dtype), 512)
                if (case.dtype, place) in tried or (wrong := slightly_wrong(right, ulps)) is None:
                    continue
                tried.add((case.dtype, place))
                changed = (*results[:place], wrong, *results[place + 1 :])
                with contextlib.suppress(AssertionError):
                    references.check(family, case, changed if results is result else wrong)
                    accepted.append(f"result {place} of {case.name}")
        self.assertTrue(tried or operator == "_refuse")  # Which has no result.
        self.assertEmpty(accepted)

    @parameterized.parameters(
        *itertools.product(native.BINDINGS, bits.ISAS, [1]),
        *[("nanobind", bits.ISAS[-1], threads) for threads in (2, 3, 4, 5, 64)],
        *[("pybind11", isa, 3) for isa in bits.ISAS],
    )
    def test_settings_change_nothing(self, binding, isa, threads):
        with native.using(binding=binding, isa=isa, threads=threads):
            self.assertEmpty(mismatches(lambda case: case.run(), CASES))

    def test_torch_tensors_give_the_same_bits(self):
        self.assertEmpty(mismatches(lambda case: case.run(lambda a: to_torch(a, "cpu")), DENSE))

    @parameterized.parameters(*bits.ISAS)
    def test_floating_point_mode_changes_nothing(self, isa):
        tiny = torch.tensor(2.0**-140)

        def run(case):
            arguments = case.arguments()
            torch.set_flush_denormal(True)
            try:
                with bits.rounding_upwards():
                    result = native.raw[case.operator](*arguments)
                    # The caller's mode is back.
                    self.assertEqual((tiny * 1).item(), 0)
                    self.assertGreater(np.float32(1) + np.float32(1e-20), 1)
                return result
            finally:
                torch.set_flush_denormal(False)

        # A new thread count starts workers, which inherit the mode.
        with native.using(isa=isa, threads=6 + bits.ISAS.index(isa)):
            self.assertEmpty(mismatches(run, DENSE))
