import os
import platform

import pytest
from absl.testing import absltest

from tests.audit import audit

SHIPPED = os.environ["SHIPPED_LIBRARY"]
PLANTED = os.environ["PLANTED_LIBRARY"]


class ShippedTest(absltest.TestCase):
    def test_imports(self):
        self.assertEmpty(audit.check_imports(SHIPPED))

    def test_machine_code(self):
        self.assertEmpty(audit.check_machine_code(SHIPPED))


class PlantedTest(absltest.TestCase):
    def test_imports(self):
        self.assertEqual(audit.check_imports(PLANTED), ["libm: expf"])

    @pytest.mark.skipif(platform.machine() != "x86_64", reason="the planted instructions are x86")
    def test_machine_code(self):
        self.assertEqual(
            audit.check_machine_code(PLANTED),
            [
                "AVX outside its namespace: samebits::shared_with_avx()",
                "AVX-512 outside its namespace: samebits::avx2::too_new()",
                "approximate: rsqrtps in samebits::estimate()",
            ],
        )
