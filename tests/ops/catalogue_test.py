"""The golden table is right, and holds under every setting that this machine can vary."""

import itertools

import numpy as np
import torch
from absl.testing import parameterized

from samebits import _catalogue
from samebits._cli.selftest import mismatches, to_torch
from samebits._core import native
from tests import bits, references

CASES = list(_catalogue.cases())
DENSE = [case for case in CASES if not case.sparse]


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

    @parameterized.parameters("elementwise", "matmul", "memory")
    def test_references_reject_a_slightly_wrong_result(self, family):
        case = next(case for case in _catalogue.cases(family) if case.dtype == "float32")
        result = case.run()
        result.reshape(-1).view(np.uint32)[0] += 4
        with self.assertRaises(AssertionError):
            references.check(family, case, result)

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
