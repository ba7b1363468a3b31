"""What follows each step under --log, --expect, --steps and --audit, within this process."""

import os
import tempfile

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import samebits
from samebits._cli.runs import claims, parameters, process
from samebits._cli.runs.logs import Member
from samebits._cli.runs.plan import Plan
from tests.cli.running import in_this_process, read_log


class ExitedAtOnce(BaseException):
    pass


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    def exit_at_once(status):
        raise ExitedAtOnce(status)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os._exit", exit_at_once)


def train(count=6, strays_at=None, kind=torch.optim.AdamW):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    optimizer = kind(model.parameters())
    for step in range(1, count + 1):
        optimizer.zero_grad()
        model(torch.randn(5, 4)).square().mean().backward()
        model[2].bias.grad.mul_(2 if step == strays_at else 1)
        optimizer.step()
    return model


def run(program, **options):
    """Returns the status with which the process would exit."""
    plan, status = Plan(**options, root=os.getpid(), claims=tempfile.mkdtemp(dir=".")), 0
    with samebits.reproducible(), register_optimizer_step_post_hook(process._after_step):
        process._count_afresh(plan)
        try:
            try:
                program()
            except SystemExit as stop:
                status = stop.code
            process.end()
        except ExitedAtOnce as stop:
            (status,) = stop.args
    return status


def test_each_step_has_a_line_with_the_parameters_after_it(tmp_path):
    models = []
    assert run(lambda: models.append(train()), log="a.jsonl", seed=5) == 0
    header, lines = read_log(tmp_path / "a.jsonl")
    assert [(each["step"], each["optimizer"]) for each in lines] == [
        (step, "AdamW") for step in range(1, 7)
    ]
    named = dict(models[0].named_parameters())
    expected = dict(zip(named, parameters.fingerprints(list(named.values())), strict=True))
    assert lines[-1]["parameters"] == expected != lines[-2]["parameters"]
    wanted = {"format": "samebits log", "version": 1, "seed": 5, "device": "cpu", "rank": 0}
    assert header.items() >= (wanted | {"isa": samebits.info()["isa"]}).items()
    assert header["versions"]["torch"] == torch.__version__

    run(train, log="b.jsonl", every=4)
    assert read_log(tmp_path / "b.jsonl")[1] == [lines[3]]
    assert samebits.fingerprint(samebits.reproducible()(train)().state_dict()) == (
        samebits.fingerprint(named)
    )


def test_a_step_within_another_does_not_count(tmp_path):
    class Halving(torch.optim.SGD):
        def step(self):
            super().step()
            self.param_groups[0]["params"][0].data.mul_(0.5)

    def program():
        train(1, kind=torch.optim.SGD)  # From now on, torch calls the hooks for both classes.
        train(2, kind=Halving)
        train(1, kind=samebits.optim.Adam)

    run(program, log="a.jsonl")
    kinds = [each["optimizer"] for each in read_log(tmp_path / "a.jsonl")[1]]
    assert kinds == ["SGD", "Halving", "Halving", "Adam"]


def test_a_run_with_no_step_has_a_header(tmp_path):
    assert run(int, log="a.jsonl") == 0
    assert read_log(tmp_path / "a.jsonl")[1] == []


def test_expect_stops_at_the_step_that_differs(tmp_path, capsys):
    run(train, log="a.jsonl")
    assert run(train, expect="a.jsonl") == 0 and not capsys.readouterr().err
    assert run(lambda: train(strays_at=4), expect="a.jsonl", log="b.jsonl", seed=1) == 1
    report = capsys.readouterr().err
    assert "the runs part at step 4: 1 of AdamW's 4 parameters differ\n  2.bias\n" in report
    assert "seed: 1 against 0" in report and "--audit 4 FILE" in report
    assert len(read_log(tmp_path / "b.jsonl")[1]) == 4


def test_a_rank_needs_its_own_log(monkeypatch):
    run(train, log="a.jsonl")
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(samebits.Error, match=r"there is no a\.rank1\.jsonl"):
        run(train, expect="a.jsonl")


def test_expect_goes_by_the_logs_interval(capsys):
    run(train, log="a.jsonl", every=3)
    assert run(lambda: train(strays_at=4), expect="a.jsonl") == 1
    assert "--audit 4-6 FILE" in capsys.readouterr().err


def test_a_run_must_reach_the_end_of_what_it_expects_and_may_pass_it(capsys):
    run(train, log="a.jsonl")
    for count in (0, 4):
        assert run(lambda count=count: train(count), expect="a.jsonl") == 1
        assert f"this run ends before step {count + 1}" in capsys.readouterr().err
    assert run(train, expect="a.jsonl", last_step=4) == 0
    assert run(lambda: train(9), expect="a.jsonl") == 0
    assert capsys.readouterr().err.count("ends before step 7: no more is compared") == 1


@pytest.mark.parametrize("steps_after", [0, 1])
def test_a_program_cannot_catch_its_way_past_a_difference(steps_after, capsys):
    def program():
        with pytest.raises(SystemExit):
            train(strays_at=2)
        train(steps_after)
        print("went on")

    run(train, log="a.jsonl")
    assert run(program, expect="a.jsonl") == 1
    assert ("went on" in capsys.readouterr().out) == (steps_after == 0)


@pytest.mark.parametrize("first", [1, 4])
def test_audits_of_a_step_name_the_operator(first, tmp_path):
    options = {"first_audited": first, "last_step": 4}
    assert run(train, audit="a.json", **options) == 0
    assert run(lambda: train(strays_at=4), audit="b.json", log="b.jsonl", **options) == 0
    status, text = in_this_process("diff", "a.json", "b.json")
    assert status == 1 and "aten.mul_" in text and "steps_test.py" in text
    assert (tmp_path / "a.json").read_text().count("AdamW.step") == 5 - first


def test_an_audit_of_a_step_that_never_comes_fails(capsys):
    assert run(train, audit="a.json", first_audited=9, last_step=9) == 1
    assert "ends before step 9" in capsys.readouterr().err


def test_a_log_that_cannot_be_written_is_named():
    with pytest.raises(samebits.Error, match=r"cannot write the log absent/a\.jsonl: No such file"):
        run(train, log="absent/a.jsonl")


def test_processes_are_numbered_within_their_rank():
    places = [claims.Claim("claims", rank) for rank in (1, 0, 1)]
    places[2].report("failed")
    assert claims.collect("claims") == {Member(0, 1): "", Member(1, 1): "", Member(1, 2): "failed"}
    files = [each.member.file("a.jsonl").name for each in places]
    assert files == ["a.rank1.jsonl", "a.jsonl", "a.rank1.process2.jsonl"]
