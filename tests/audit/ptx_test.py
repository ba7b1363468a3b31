import os
import re

from absl.testing import absltest

from tests.audit import audit


def files(variable):
    return os.environ[variable].split()


class ShippedTest(absltest.TestCase):
    def test_instructions(self):
        opcodes = set()
        for path in files("SHIPPED_PTX"):
            self.assertEmpty(audit.check_ptx(path))
            opcodes.update(*audit.ptx_opcodes(path).values())
        self.assertContainsSubset({"fma.rn.f32", "fma.rn.f64"}, opcodes)

    def test_libdevice(self):
        self.assertLen(files("SHIPPED_DEBUG_PTX"), len(files("SHIPPED_PTX")))
        for path in files("SHIPPED_DEBUG_PTX"):
            self.assertEmpty(audit.check_libdevice(path))


class PlantedTest(absltest.TestCase):
    def test_instructions(self):
        findings = audit.check_ptx(*files("PLANTED_PTX"))
        found = {re.match(r"(.*?): \S+ in (?:void )?(.*?)\(", each).groups() for each in findings}
        self.assertContainsSubset(
            {
                ("approximate", "fast_exp"),
                ("approximate", "library_expf"),
                ("flushes subnormals", "flushing_add"),
                ("fusable", "fusable_multiply"),
                ("not rounded to nearest", "truncating_add"),
                ("float atomic", "float_atomic"),
                ("float minimum or maximum", "float_maximum"),
                ("narrows a double", "scale<double>"),
                ("tensor core", "tensor_core"),
            },
            found,
        )
        self.assertNoCommonElements({"exact", "scale<float>"}, {kernel for _, kernel in found})

    def test_libdevice(self):
        findings = audit.check_libdevice(*files("PLANTED_DEBUG_PTX"))
        self.assertCountEqual(
            [finding.split()[1] for finding in findings],
            ["exp", "expf", "__expf", "__fadd_rz", "__fAtomicAdd", "fmaxf", "logf"],
        )
