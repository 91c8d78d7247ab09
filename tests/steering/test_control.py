"""`control=` and `lrplan steer`, with the job in this process."""

import os
import pickle
import subprocess
import sys
import time

import pytest
from torch_helpers import applied, first, sgd

import lrplan as lp
from lrplan.adapters.torch import Scheduler, capture
from lrplan.cli import main
from lrplan.steering._control import ControlFolder

PLAN = lp.linear(1, total=100)


class Job:
    def __init__(self, folder, plan=PLAN, steps=20, **options):
        self.optimizer, self.rates = sgd(), []
        self.scheduler = Scheduler(self.optimizer, plan, control=folder, **options)
        self.train(steps)

    def train(self, steps=1):
        for _ in range(steps):
            if not self.scheduler.finished:
                self.rates += first(applied(self.optimizer, self.scheduler, 1))


@pytest.fixture
def job(tmp_path, steer):
    return Job(tmp_path)


def test_it_says_where_the_job_is(job, steer):
    found = steer()
    assert (found["step"], found["total"], found["rate"]) == (20, 100, 0.8)
    assert (found["phase"], found["schedule"], found["pending"]) == ("decay", str(PLAN), [])
    assert found["ends_at"] == pytest.approx(found["seen_at"] + 80 * found["seconds_per_step"])
    job.train(100)
    assert (steer()["step"], steer()["phase"]) == (100, "finished")
    assert "has finished" in steer("--cooldown", 5, status=2)


@pytest.mark.parametrize(
    ("flags", "edited"),
    [
        (("--cooldown", 10), PLAN.cooldown(21, 10)),
        (
            ("--cooldown", "10%", "--floor", "5%", "--shape", "rex"),
            PLAN.cooldown(21, "10%", "5%", "rex"),
        ),
        (("--extend", 150), PLAN.extend(21, 150)),
        (("--extend", "+50"), PLAN.extend(21, 150)),
        (("--switch", "cosine()", "--blend", 9), PLAN.switch(21, lp.cosine(), 9)),
        (("--scale", 0.5), PLAN.scale(21, 0.5)),
        (("--scale", 0.5, "--blend", 9), PLAN.scale(21, 0.5, 9)),
        (("--new-stage", "cosine(warmup=5)"), PLAN.new_stage(21, "cosine(warmup=5)")),
    ],
)
def test_the_job_follows_a_request(flags, edited, job, steer):
    found = steer(*flags, meanwhile=job.train)
    assert (found["taken_at"], found["schedule"], found["notes"]) == (21, str(edited), [])
    job.train(1000)
    assert job.rates == pytest.approx(edited.values(), abs=1e-12)


def test_a_request_waits_for_a_busy_job(job, steer):
    found = steer("--cooldown", 10)
    assert (found["taken_at"], found["total"], found["pending"]) == (
        None,
        100,
        ["cooldown(over=10)"],
    )
    job.train()
    assert (steer()["total"], steer()["pending"]) == (31, [])


def test_what_a_person_sees(job, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: job.train())
    assert main(["steer", str(tmp_path), "--cooldown", "10"]) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert f"after: {PLAN.cooldown(21, 10)} before (o): {PLAN}" in out
    assert "took the request at step 21. It ends at step 31 instead of 100." in out
    assert "It should end in" in out
    later = time.time() + 3 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert main(["steer", str(tmp_path)]) == 0
    assert "That was 3.0 hours ago" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (("--cooldown", "0"), "--cooldown '0' is not above 0"),
        (("--cooldown", "0.1"), "not a whole number"),
        (("--cooldown", "2 epochs"), "steps_per_epoch"),
        (("--cooldown", 5, "--floor", 2), "above the rate"),
        (("--extend", 10), "not after"),
        (("--switch", "__import__('os')"), "no schedule"),
        (("--floor", 0), "is for --cooldown"),
    ],
)
def test_a_senseless_request_is_not_sent(flags, why, job, steer, tmp_path):
    assert why in steer(*flags, status=2)
    assert not ControlFolder(tmp_path).requests()


def test_a_request_that_the_job_has_overtaken_is_refused_for_good(job, steer, tmp_path):
    saved = job.scheduler.state_dict()
    assert "The job refused" in steer("--extend", 21, meanwhile=job.train, status=2)
    resumed = Job(tmp_path, steps=0)
    resumed.scheduler.load_state_dict(saved)
    resumed.scheduler.seek(5)
    resumed.train(5)
    assert resumed.scheduler.schedule == job.scheduler.schedule == PLAN


def test_warnings_go_to_the_sender_and_not_into_the_job(job, steer):
    job.train(70)
    assert "late in the decay" in steer("--extend", 200, meanwhile=job.train)["notes"][0]


def test_a_loop_that_counts_to_the_old_length_refuses_a_later_end(steer, tmp_path):
    scheduler = Scheduler(sgd(), PLAN, control=tmp_path)
    assert "scheduler.finished" in steer("--extend", 200, meanwhile=scheduler.step, status=2)
    assert "scheduler.finished" in steer("--cooldown", 200, status=2)  # Without asking the job.
    assert scheduler.schedule == PLAN
    assert steer("--extend", 50, meanwhile=scheduler.step)["total"] == 50
    assert steer("--extend", "+50", meanwhile=scheduler.step)["total"] == 100


def test_a_loop_may_ask_whether_it_has_finished_after_its_step(steer, tmp_path):
    scheduler = Scheduler(sgd(), PLAN, control=tmp_path)
    found = steer("--extend", 200, meanwhile=lambda: scheduler.step() or scheduler.finished)
    assert (found["total"], found["taken_at"]) == (200, 2)


def test_the_same_request_twice_counts_twice_after_a_resume_too(job, steer, tmp_path):
    job.scheduler.cooldown(50)
    resumed = Job(tmp_path, steps=0)
    resumed.scheduler.load_state_dict(job.scheduler.state_dict())
    assert steer("--cooldown", 50, meanwhile=resumed.train)["total"] == 71


def test_a_checkpoint_from_before_control_gets_its_request_again(steer, tmp_path):
    plain = Scheduler(sgd(), PLAN)
    plain.seek(30)
    for attempt in range(2):
        job = Job(tmp_path, steps=0)
        job.scheduler.load_state_dict(plain.state_dict())
        job.train(5)
        if not attempt:
            steer("--cooldown", 10, meanwhile=job.train)
        assert job.scheduler.schedule == PLAN.cooldown(36, 10)


def test_a_scheduler_without_control_passes_on_what_was_taken(job, steer, tmp_path):
    steer("--cooldown", 50, meanwhile=job.train)
    plain, again = Scheduler(sgd(), PLAN), Job(tmp_path, steps=0)
    plain.load_state_dict(job.scheduler.state_dict())
    again.scheduler.load_state_dict(plain.state_dict())
    again.train(3)
    assert steer("--extend", 90, meanwhile=again.train)["schedule"].count("(at=") == 2


def test_a_pickled_scheduler_is_still_steered_and_a_captured_one_is_not(job, steer):
    steer("--cooldown", 10)
    assert capture(job.scheduler, 50)(49) == PLAN(69)
    copy = pickle.loads(pickle.dumps(job.scheduler))
    copy.step()
    assert copy.schedule == PLAN.cooldown(21, 10)


_SAVES_AT_ITS_END = """
import sys
from lrplan.scheduler import Detached, Driver
from lrplan.steering import Steering

plan = Driver(Detached(1.0), "linear(1, total=5)", {}, None, "error")
plan.history.requests_taken = ("-1",)
Steering(sys.argv[1], None).saved(plan, int(sys.argv[2]))
"""


@pytest.mark.parametrize(
    ("saved_at", "ending", "is_kept"),
    [(5, "", False), (4, "", True), (5, "sys.exit(1)", True), (5, "raise OSError", True)],
)
def test_requests_go_only_once_a_script_has_saved_its_end_and_run_on(
    saved_at, ending, is_kept, tmp_path
):
    (request := tmp_path / "_lrplan-1.request").touch()
    command = [sys.executable, "-c", _SAVES_AT_ITS_END + ending, tmp_path, str(saved_at)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == bool(ending)
    assert request.exists() == is_kept


def test_a_branch_from_an_earlier_checkpoint_of_a_finished_run_is_not_cooled(
    job, steer, tmp_path, monkeypatch
):
    at_exit = []
    monkeypatch.setattr("lrplan.steering._steering.after_the_last_line", at_exit.append)
    saved = job.scheduler.state_dict()
    steer("--cooldown", 5, meanwhile=job.train)
    job.train(10)
    job.scheduler.state_dict()
    at_exit.pop()()
    branch = Job(tmp_path, steps=0)
    branch.scheduler.load_state_dict(saved)
    branch.train(10)
    assert branch.scheduler.schedule == PLAN


def test_two_live_jobs_in_one_folder_cannot_be_steered(job, steer, tmp_path):
    Job(tmp_path, steps=0).scheduler.load_state_dict(job.scheduler.state_dict())
    job.train()
    assert "Several jobs" in steer("--cooldown", 5, status=2)
    job.train()
    assert steer("--cooldown", 5, meanwhile=job.train)["taken_at"] == 23


def test_odd_files_stop_nothing_and_a_link_is_not_followed(job, steer, tmp_path):
    folder, private = ControlFolder(tmp_path), tmp_path / "private"
    private.write_text("mine")
    os.mkfifo(folder.file("-1", "request"))
    folder.file("-2", "request").mkdir()
    folder.file("-3", "request").write_text("[" * 100_000)
    os.utime(folder.file("-3", "request"), (0, 0))
    folder.file("", "status").unlink()
    folder.file("", "status").symlink_to(private)
    job.train()
    assert "not the JSON" in folder.read_answer("-3").refusal
    assert (steer("--cooldown", 5, meanwhile=job.train)["total"], private.read_text()) == (
        27,
        "mine",
    )


@pytest.mark.parametrize(("folder", "files"), [(0o700, 0o600), (0o770, 0o640), (0o755, 0o644)])
def test_the_files_follow_the_folders_permissions(folder, files, steer, tmp_path):
    tmp_path.chmod(folder)
    steer("--cooldown", 5, meanwhile=Job(tmp_path).train)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [files] * 3


def test_a_loop_that_runs_past_the_new_end_is_told(job, steer, caplog):
    steer("--cooldown", 2, meanwhile=job.train)
    applied(job.optimizer, job.scheduler, 9)
    assert caplog.text.count("The plan ended at step 23") == 1


def test_bad_folders(steer, tmp_path):
    assert "No job has used" in steer(status=2)
    (tmp_path / "_lrplan.status").write_text('{"format": "lrplan.status", "version": 1}')
    assert "damaged" in steer(status=2)
    for control in (True, "", tmp_path / "_lrplan.status"):
        with pytest.raises(lp.ScheduleError, match="Give the run's folder"):
            Scheduler(sgd(), PLAN, control=control)


def test_ranks_that_cannot_reach_each_other_are_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(lp.ScheduleError, match="init_process_group"):
        Job(tmp_path, steps=1)


def test_a_preview_leaves_the_folder_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("LRPLAN_PREVIEW", "1")
    Job(tmp_path)
    assert not [*tmp_path.iterdir()]


def test_the_command_needs_no_framework(job, tmp_path):
    code = "import sys, lrplan.cli as c; c.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    flags = "steer", tmp_path, "--cooldown", "5", "--wait", "0"
    done = subprocess.run([sys.executable, "-c", code, *flags], capture_output=True, text=True)
    assert (done.returncode, "not taken the request yet" in done.stdout) == (0, True), done.stderr


def test_the_group_that_ends_last_ends_the_run(steer, tmp_path):
    optimizer = sgd()
    optimizer.add_param_group({"params": [optimizer.param_groups[0]["params"][0].detach().clone()]})
    scheduler = Scheduler(optimizer, [lp.constant(1, total=10), PLAN], control=tmp_path)
    scheduler.seek(19)
    scheduler.step()
    assert (steer()["total"], steer()["phase"], "of 100: decay" in repr(scheduler)) == (
        100,
        "decay",
        True,
    )
    assert steer("--cooldown", 5, meanwhile=scheduler.step)["total"] == 26
    assert scheduler._driver.end_moved


def test_repr_and_finished():
    scheduler = Scheduler(sgd(), lp.linear(0.1, total=2000))
    scheduler.seek(500)
    shown = (
        f"<Scheduler at step 500 of 2,000: decay, rate 0.075, 1,500 left, on {scheduler.schedule}>"
    )
    assert (repr(scheduler), scheduler.finished) == (shown, False)
    scheduler.seek(2000)
    assert scheduler.finished
    assert "no end" in repr(endless := Scheduler(sgd(), lp.constant(0.1)))
    assert not endless.finished
