"""Steer a job of two real processes while things go wrong: python tests/steering_faults.py 200

Each trial is seeded. The job waits at gates, so that a fault strikes at a known point of its run.
"""

import json
import os
import random
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import launcher

import lrplan as lp
from lrplan.scheduler._edits import Edit
from lrplan.steering._control import ControlFolder, Request
from lrplan.steering._sender import Sender

PLAN = lp.cosine(0.5, warmup=5, total=120)
LONGEST_WAIT = 22
"""Steps after which the job has surely looked at its folder."""
NOBODY = 65534


@contextmanager
def hindered(fault):
    """Fail every write: as a user without the right to, or as if the disk were full."""
    if fault == "read-only" and not os.getuid():
        os.seteuid(NOBODY)
    if fault == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
    try:
        yield
    finally:
        os.seteuid(os.getuid())
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))


def job(save_at, gates, fault):
    """Train one weight with a unit gradient, and write down how far each update moves it."""
    import torch

    from lrplan.adapters.torch import Scheduler
    from lrplan.steering import _steering

    _steering._PERIOD = 0.005
    PLAN.extend(1, 200)  # This imports what an edit needs, while the job may still read it.
    torch.distributed.init_process_group("gloo")
    rank, weight = torch.distributed.get_rank(), torch.zeros(1, dtype=float, requires_grad=True)
    optimizer = torch.optim.SGD([weight])
    scheduler = Scheduler(optimizer, PLAN, control="run")
    if Path("saved.pt").exists():
        scheduler.load_state_dict(torch.load("saved.pt", weights_only=True))
    with Path(f"moves-{rank}").open("a", buffering=1) as moves:
        while not scheduler.finished:
            weight.data.zero_()
            weight.grad = torch.ones_like(weight)
            optimizer.step()
            print(scheduler.last_epoch, -weight.item(), file=moves)
            with hindered(gates and scheduler.last_epoch >= gates[0] and fault):
                scheduler.step()
            if scheduler.last_epoch == save_at and not rank:
                torch.save(scheduler.state_dict(), "saved.pt")
            if scheduler.last_epoch in gates:
                Path(f"at-{scheduler.last_epoch}-{rank}").touch()
                wait_for(Path(f"go-{scheduler.last_epoch}").exists)
    Path(f"schedule-{rank}").write_text(scheduler.schedule.to_json())
    torch.distributed.barrier()
    os._exit(0)


def wait_for(condition):
    until = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.002)


class Trial:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.control = ControlFolder(folder / "run")
        self.first = self.random.randint(10, 40)
        self.early_save = self.random.randint(1, self.first)
        self.ranks = []

    def start(self, save_at=0, gates=(), fault=None):
        options, output = json.dumps([save_at, gates, fault]), self.folder / "out"
        self.ranks = [
            launcher.start(__file__, "job", options, cwd=self.folder, output=output, env=env)
            for env in launcher.ranks(2)
        ]
        return gates and self.reach(gates[0])

    def reach(self, step):
        def arrived():
            assert all(rank.is_alive() for rank in self.ranks), (self.folder / "out").read_text()
            return len([*self.folder.glob(f"at-{step}-*")]) == 2

        wait_for(arrived)

    def release(self, step):
        (self.folder / f"go-{step}").touch()

    def kill(self):
        for rank in self.ranks:
            rank.kill()
            rank.join()

    def edit(self):
        length = self.random.randint(150, 200)
        switch = {"to": lp.linear(0.2, total=length).to_json(), "blend": 5}
        choices = {
            "cooldown": {"over": length - 100},
            "extend": {"total": length},
            "switch": switch,
        }
        return Edit(*self.random.choice([*choices.items()]))

    def send(self, edit=None):
        Sender(self.control.path).send(edit or self.edit(), wait=0)

    def finish(self, edits):
        """Check that both ranks ended, with this many edits, and at just the schedule's rates."""
        for rank in self.ranks:
            rank.join(120)
        assert [rank.exitcode for rank in self.ranks] == [0, 0], (self.folder / "out").read_text()
        one, two = (lp.from_json((self.folder / f"schedule-{n}").read_text()) for n in (0, 1))
        assert one == two
        # An extension within the warm-up gives the same recipe with another total.
        replanned = not str(one).startswith(str(PLAN))
        assert str(one).count("(at=") + replanned == edits, one
        for rank in (0, 1):
            lines = (self.folder / f"moves-{rank}").read_text().splitlines()
            moves = {int(step): float(rate) for step, rate in map(str.split, lines)}
            assert [moves[n] for n in range(one.total)] == [one(n) for n in range(one.total)]
        return one

    def take_and_kill(self, saved):
        """Give the schedule that the sender was told of."""
        later = self.first + LONGEST_WAIT
        self.start(later if saved else self.early_save, [self.first, later])
        self.send()
        self.release(self.first)
        self.reach(later)
        self.kill()
        return self.control.read_status().schedules["lr"]


def killed_before_taking(trial):
    trial.start(trial.early_save, [trial.first])
    trial.send()
    trial.kill()
    trial.start()
    trial.finish(edits=1)


def killed_between_taking_and_saving(trial, saved=False):
    promised = trial.take_and_kill(saved)
    trial.start()
    assert trial.finish(edits=1) == promised


def killed_after_saving(trial):
    killed_between_taking_and_saving(trial, saved=True)


def another_run_reuses_the_folder(trial):
    trial.take_and_kill(saved=False)
    trial.send()
    (trial.folder / "saved.pt").unlink()
    trial.start()
    trial.finish(edits=0)


def two_requests_at_once(trial):
    trial.start(gates=[trial.first])
    with ThreadPoolExecutor() as pool:
        cooldowns = [
            Edit("cooldown", {"over": over}) for over in trial.random.sample(range(50, 90), 2)
        ]
        [*pool.map(trial.send, [trial.edit(), cooldowns[0]] if trial.first % 2 else cooldowns)]
    trial.release(trial.first)
    trial.finish(edits=2)


def half_written_request(trial):
    trial.start(gates=[trial.first])
    trial.send()
    path = trial.control.file(*trial.control.requests(), "request")
    path.write_bytes(path.read_bytes()[: trial.random.randrange(path.stat().st_size)])
    trial.send()
    trial.release(trial.first)
    trial.finish(edits=1)


def senseless_request(trial):
    trial.start(gates=[trial.first])
    senseless = [
        Edit("cooldown", {"over": -5}),
        Edit("cooldown", {"over": [{}], "floor": "much"}),
        Edit("extend", {"total": 2}),
        Edit("extend", {}),
        Edit("switch", {"to": "__import__('os')._exit(3)"}),
        Edit("stop", {"now": True}),
    ]
    name = trial.control.send(
        Request(trial.control.read_status().run, trial.random.choice(senseless))
    )
    trial.release(trial.first)
    trial.finish(edits=0)
    assert trial.control.read_answer(name).refusal


def read_only_folder(trial, fault="read-only"):
    trial.start(gates=[trial.first], fault=fault)
    trial.send()
    trial.control.path.chmod(0o555 if fault == "read-only" else 0o755)
    trial.release(trial.first)
    trial.finish(edits=1)
    assert trial.control.read_status().step <= trial.first


def full_disk(trial):
    read_only_folder(trial, "full disk")


def vanished_folder(trial):
    trial.start(gates=[trial.first])
    trial.send()
    shutil.rmtree(trial.control.path)
    trial.release(trial.first)
    trial.finish(edits=0)


FAULTS = [
    killed_before_taking,
    killed_between_taking_and_saving,
    killed_after_saving,
    another_run_reuses_the_folder,
    two_requests_at_once,
    half_written_request,
    senseless_request,
    read_only_folder,
    full_disk,
    vanished_folder,
]


def run_trial(seed):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        trial = Trial(Path(folder), seed)
        try:
            FAULTS[seed % len(FAULTS)](trial)
        finally:
            trial.kill()


if __name__ == "__main__" and sys.argv[1] == "job":
    job(*json.loads(sys.argv[2]))
elif __name__ == "__main__":
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    passed, count = Counter(), int(sys.argv[1])
    for seed in range(count):
        try:
            run_trial(seed)
            passed[FAULTS[seed % len(FAULTS)].__name__] += 1
        except Exception as error:
            print(f"Trial {seed} failed: {error!r}")
    print(*(f"{number:4} passed: {name}" for name, number in passed.items()), sep="\n")
    sys.exit(passed.total() < count)
