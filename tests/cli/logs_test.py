"""samebits diff, on logs."""

import pytest

import samebits
from samebits._cli.runs import launch
from samebits._cli.runs.plan import Plan
from tests.cli.running import in_this_process, write_log

# As version 1 was first written. It must stay readable.
RELEASED = """\
{"format": "samebits log", "version": 1, "every": 1, "rank": 0, "ranks": 1, "seed": 0, \
"hash_seed": "0", "strict": true, "arguments": ["train.py"], "script": "0f3c1d5e7a9b2c4d", \
"device": "cpu", "machine": "x86_64", "isa": "avx2", "threads": 2, "libc": "glibc 2.36", \
"numerics": 1, "versions": {"python": "3.11.7", "samebits": "0.1.0", "torch": "2.13.0"}}
{"step": 1, "optimizer": "SGD", "parameters": {"weight": "0000000000000001", \
"bias": "0000000000000001"}}
"""


@pytest.fixture
def a(tmp_path):
    return write_log(tmp_path / "a.jsonl", 30)


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.jsonl"


def diff(a, b):
    return in_this_process("diff", a, b)


def test_the_first_step_that_differs_is_named_with_its_parameters_and_the_headers(a, b):
    write_log(a, 30, isa="avx2", seed=0, versions={"torch": "2.13", "numpy": "2.4"})
    write_log(b, 30, parts_at=18, isa="neon", seed=0, versions={"torch": "2.11"})
    status, text = diff(a, b)
    assert status == 1
    assert text.splitlines()[:-1] == [
        "the runs part at step 18: 1 of SGD's 2 parameters differ",
        "  bias",
        "the headers differ:",
        '  isa: "avx2" against "neon"',
        '  versions.torch: "2.13" against "2.11"',
        '  versions.numpy: "2.4" against absent',
    ]
    assert "--audit 18 FILE" in text


def test_headers_do_not_count(a, b):
    write_log(b, 30)
    assert diff(a, b) == (0, "30 steps, all the same\n")
    write_log(a, 1)
    b.write_text(RELEASED)
    status, text = diff(a, b)
    assert status == 0 and 'isa: absent against "avx2"' in text


def test_parameters_are_matched_by_name_or_else_by_place(a, b):
    write_log(a, 3, parts_at=1)
    write_log(b, 3, parts_at=1, names=("module.weight", "module.bias"))
    assert diff(a, b)[0] == 0
    write_log(b, 3, parts_at=1, names=("bias", "weight"))
    assert "2 of SGD's 2 parameters differ" in diff(a, b)[1]
    write_log(b, 3, names=("weight",))
    assert "step 1: SGD has 2 parameters, against SGD's 1" in diff(a, b)[1]


def test_logs_of_other_intervals_meet_at_their_common_steps(a, b):
    write_log(a, 30, every=2)
    assert diff(a, write_log(b, 33, every=3))[1].startswith("5 steps, all the same")
    status, text = diff(a, write_log(b, 30, every=3, parts_at=13))
    assert status == 1 and "at step 18:" in text and "--audit 13-18 FILE" in text
    status, text = diff(write_log(a, 5, every=2), write_log(b, 5, every=3))
    assert status == 2 and "found no step that both" in text


def test_a_log_reads_wherever_a_kill_has_cut_it(a, b):
    data = write_log(a, 3, note="é" * 3).read_bytes()
    for size in range(len(data) - 1):
        b.write_bytes(data[:size])
        whole = max(data[: size + 1].count(b"\n") - 1, 0)
        status, text = diff(a, b)
        assert status == 1 and text.startswith(f"{b} ends before step {whole + 1}"), size
    b.write_bytes(data + b"\0" * 100)  # As a power cut may leave it.
    assert diff(a, b)[0] == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(": ", ":").rstrip(),
        lambda text: text.replace('"step"', '"from a later version": [1], "step"'),
    ],
)
def test_other_spellings_are_the_same(a, b, change):
    b.write_bytes(change(a.read_text()).encode())
    assert diff(b, a) == (0, "30 steps, all the same\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "it is a log of version 2, and not 1"),
        ('"every": 1', '"every": 0', "`every` must be a positive integer"),
        ('{"step": 2,', '{"step": 2', "line 3 is not a JSON object"),
        ('{"step": 2,', '{"step": 3,', "line 3 has step 3, where 2 is due"),
        ('{"step": 2,', '{"step": "2",', "line 3 is not a step"),
        ('"0000000000000002"', "2", "line 3 is not a step"),
        ('"0000000000000002"', "[" * 100_000, "line 3 is not a JSON object"),
        ("samebits log", "another log", "it is not a log"),
    ],
    ids=range(8),
)
def test_damage_is_trouble(a, b, old, new, message):
    b.write_text(a.read_text().replace(old, new))
    status, text = diff(a, b)
    assert status == 2 and text.startswith(f"diff: cannot read {b}: ") and message in text


def test_a_missing_log_and_logs_of_no_step_are_trouble(a, b):
    assert diff(a, b) == (2, f"diff: cannot read {b}: there is no such file\n")
    assert diff(write_log(a, 0), write_log(b, 0))[0] == 2


def test_the_other_ranks_are_compared_too(a, b, tmp_path):
    write_log(b, 30)
    write_log(tmp_path / "a.rank1.jsonl", 30)
    assert diff(a, b) == (1, f"{b} ends before step 1 of rank 1\n")
    write_log(tmp_path / "b.rank1.jsonl", 30)
    assert diff(a, b) == (0, "60 steps, all the same\n")
    # Where one rank stops, the others may end a step sooner.
    write_log(b, 6)
    write_log(tmp_path / "b.rank1.jsonl", 7, parts_at=7)
    assert "the runs part at step 7 of rank 1:" in diff(a, b)[1]
    assert "the runs part at step 7" in diff(*sorted(tmp_path.glob("*rank1*")))[1]


def test_lines_of_another_kind_are_passed_over(a, b):
    header, *steps = write_log(a, 3).read_text().splitlines(keepends=True)
    b.write_text("".join([header, steps[0], '{"resumed": 1}\n', *steps[1:], '{"end": 3}\n']))
    assert in_this_process("diff", a, b) == (0, "3 steps, all the same\n")


def test_ranks_without_a_log_are_mentioned(a, b):
    status, text = in_this_process("diff", write_log(a, 3, ranks=2), write_log(b, 3, ranks=2))
    assert status == 0 and "only 1 of the 2 ranks" in text


def test_a_run_keeps_the_log_before_it(a, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(a.parent))
    earlier = write_log(a, 3).read_text()
    launch.prepare(Plan(log=str(a)))
    assert a.read_text() == "" and a.with_name(f"{a.name}.old").read_text() == earlier


def test_a_run_must_reach_the_first_step_that_it_expects(a):
    with pytest.raises(samebits.Error, match="would stop before step 10"):
        launch.prepare(Plan(expect=str(write_log(a, 20, every=10)), last_step=5))
