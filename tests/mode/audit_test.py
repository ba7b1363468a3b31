"""Audits, their files, and diff."""

import contextlib
import copy
import inspect
import io
import json
import tempfile
from pathlib import Path

import torch
from absl.testing import parameterized
from torch.nn import functional

import samebits
from samebits._cli.diff import diff
from tests.bits import assert_same
from tests.mode.models import probe


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


class AuditTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def file(self, content=b""):
        path = self.folder / str(len(list(self.folder.iterdir())))
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def saved(self, report):
        path = self.file()
        report.save(path)
        return path

    def diff(self, a, b):
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
            return diff(a, b), text.getvalue()

    def test_lists_every_gap_once(self):
        def function(x, *, times):
            with samebits.reproducible():
                for _ in range(times):
                    line = next_line()
                    x = torch._add_relu(x, x, alpha=-1).round(decimals=19).exp()
            return x, line

        report = samebits.audit(function, torch.ones(2), times=2)
        x, line = report.result
        self.assertEqual(
            report.gaps,
            [("aten._add_relu", "", line), ("aten.round", "with more than 18 decimals", line)],
        )
        self.assertEqual(
            [step.operator for step in report.steps],
            ["aten._add_relu", "aten.round", "aten.exp"] * 2,
        )
        self.assertIn(f"aten._add_relu is not covered ({line})", str(report))
        assert_same(x, torch.ones(2))

    def test_records_nothing_that_is_uninitialised_or_varies_by_device(self):
        def steps(garbage):
            x, addend = torch.ones(1, 2, 2), torch.full((1,), garbage)
            report = samebits.audit(
                lambda: (addend.baddbmm(x, x, beta=0), functional.one_hot(torch.arange(2)))
            )
            return report.steps

        self.assertLen(steps(1.0), 1)
        self.assertEqual(steps(1.0), steps(2.0))

    def test_error_keeps_the_gaps(self):
        with self.assertRaises(IndexError) as raised:
            samebits.audit(lambda: torch.linalg.eig(torch.ones(1, 1))[3])
        self.assertIn("aten.linalg_eig is not covered", raised.exception.__notes__[0])

    def test_gives_the_bits_of_the_mode(self):
        with samebits.reproducible():
            expected = probe()
        first, second = samebits.audit(probe), samebits.audit(probe)
        self.assertEqual((first.result, first.gaps), (expected, []))
        self.assertContainsSubset(
            ["samebits.linear", "Adam.step"], [step.operator for step in first.steps]
        )
        self.assertEqual(
            self.diff(self.saved(first), self.saved(second)),
            (0, f"{len(first.steps)} operators, all the same\n"),
        )

    def test_diff_of_different_paths(self):
        x = torch.ones(2)
        calls = (lambda: x.abs().exp(), lambda: x.abs().log(), x.abs)
        exp, log, short = (self.saved(samebits.audit(call)) for call in calls)
        status, text = self.diff(exp, log)
        self.assertEqual(status, 1)
        self.assertRegex(text, "different paths at operator 2: .* has aten.exp .* has aten.log")
        self.assertIn(f"{short} has ended", self.diff(exp, short)[1])

    def test_diff_tells_a_gap_from_other_inputs(self):
        tiny = torch.tensor([1e-40, 3])

        def run(factor=2):
            return self.saved(
                samebits.audit(lambda: torch._add_relu(tiny.abs() * factor, tiny).exp())
            )

        first = run()
        self.assertRegex(self.diff(first, run(3))[1], "operator 2, aten.mul .*: its inputs differ")
        self.addCleanup(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        self.assertRegex(
            self.diff(first, run())[1], "audit_test.py:.*results differ, and it is not covered"
        )

    @parameterized.parameters("utf-8", "utf-8-sig", "utf-16")
    def test_file_reads_however_it_was_saved(self, encoding):
        path = self.saved(samebits.audit(torch.exp, torch.ones(1)))
        text = Path(path).read_text().replace("\n", "\r\n")
        self.assertEqual(self.diff(path, self.file(text.encode(encoding)))[0], 0)

    def test_bad_files(self):
        good = self.saved(samebits.audit(torch.exp, torch.ones(1)))
        saved, checkpoint = json.loads(Path(good).read_text()), io.BytesIO()
        torch.save({}, checkpoint)
        number = copy.deepcopy(saved)
        number["steps"][0]["result"] = 3
        for content, message in (
            (json.dumps(saved)[:-9], "cannot read"),
            ("{}", "not an audit"),
            (json.dumps(saved | {"version": 2}), "version 2"),
            (json.dumps(saved | {"steps": [{}]}), "lack their fields"),
            (json.dumps(number), "not a string"),
            (checkpoint.getvalue(), "is a checkpoint"),
        ):
            status, text = self.diff(good, self.file(content))
            self.assertEqual(status, 2)
            self.assertIn(message, text)
