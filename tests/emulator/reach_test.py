"""The rules by which a place in the source counts as reached."""

from absl.testing import parameterized

from tests.emulator import reach

NEVER, TAKEN, SKIPPED, BOTH = range(4)

# A loop whose body divides, in the form that nvcc gives it. Each line ends with its name.
KERNEL = """
.entry _ZN8samebits4cuda5halveI{}EEvv(
$L__BB{n}_1:
///root/cuda/halve.cu:7   x[i] /= y;
.loc 1 7 3
@%p1 bra $L__BB{n}_2; // short
div.s64 %rd1, %rd2, %rd3; // long
$L__BB{n}_2:
.loc 1 6 3
@%p2 bra $L__BB{n}_1; // again
.loc 2 50 1
trap; // foreign
"""
LOCATED = KERNEL.format("f", n=0) + KERNEL.format("d", n=1)
LOCATED += '.file 1 "/root/cuda/halve.cu"\n.file 2 "/usr/include/cuda/assert.h"'
SHIPPED = "\n".join(x for x in LOCATED.splitlines() if not x.startswith((".loc", ".file", "//")))


def unreached(located=LOCATED, **by_name):
    """Each keyword gives an instruction's outcomes in the two instantiations."""
    usual = {"short": [TAKEN] * 2, "long": [NEVER] * 2, "again": [BOTH] * 2, "foreign": [NEVER] * 2}
    outcomes = {name: iter(values) for name, values in (usual | by_name).items()}
    names = enumerate((line.partition("; // ")[2] for line in SHIPPED.splitlines()), 1)
    of_lines = {number: next(outcomes[name]) for number, name in names if name}
    return reach.unreached([(SHIPPED, located, of_lines)])


class ReachTest(parameterized.TestCase):
    @parameterized.parameters(
        ([BOTH, NEVER], []),
        ([NEVER, NEVER], ["never runs"]),
        ([TAKEN, SKIPPED], ["goes one way only"]),
        ([SKIPPED, SKIPPED], ["goes one way only", "never loops"]),
    )
    def test_one_copy_of_a_loop_must_do_all(self, again, lacks):
        self.assertCountEqual([each.lack for each in unreached(again=again)], lacks)

    def test_a_finding_names_the_source(self):
        (found,) = unreached(short=[NEVER] * 2)
        self.assertEqual(str(found), "cuda/halve.cu:7 never runs in halve: x[i] /= y;")

    def test_other_instructions_are_refused(self):
        with self.assertRaisesRegex(AssertionError, "changed the code"):
            unreached(LOCATED.replace("div.s64", "rem.s64"))
