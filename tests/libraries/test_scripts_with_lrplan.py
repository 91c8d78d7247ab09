"""Scripts that use lrplan's own scheduler, read by lrplan and then really run."""

import json
import runpy

import pytest
from pytest import approx
from reading import read, write
from torch.optim.optimizer import register_optimizer_step_pre_hook

import lrplan as lp
from lrplan.cli import main

START = """
import os, torch
import lrplan as lp
from lrplan.adapters.torch import Scheduler
loader = torch.utils.data.DataLoader(range(4))
optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
def update():
    optimizer.step()
    scheduler.step()
"""
BUILD = "scheduler = Scheduler(optimizer, lp.cosine(warmup=2, total=12))\n"
LOOP = "for step in range(12):\n    update()\n"

DRAWN = {
    "epochs": BUILD + "for epoch in range(3):\n    for batch in loader:\n        update()",
    "a short loop": BUILD + "for step in range(7):\n    update()",
    "a short loop on a run": "scheduler = Scheduler(optimizer, lp.cosine().over(20))\n" + LOOP,
    "until finished": BUILD + "while not scheduler.finished:\n    update()",
    "a break when finished": BUILD
    + "while not scheduler.finished:\n    for batch in loader:\n        update()\n"
    "        if scheduler.finished: break",
    "a resume": BUILD + "if os.path.exists('none.pt'):\n"
    "    scheduler.load_state_dict(torch.load('none.pt'))\n"
    "for step in range(scheduler.last_epoch, scheduler.schedule.total):\n    update()",
    "set by hand": "plan = lp.cosine(0.3, total=12)\nfor step in range(5):\n"
    "    optimizer.param_groups[0]['lr'] = plan(step)\n    optimizer.step()",
}
REFUSED = {
    "never stepped": "for step in range(12):\n    optimizer.step()",
    "stepped each epoch": "for epoch in range(3):\n    for batch in loader:\n"
    "        optimizer.step()\n    scheduler.step()",
    "a rate set by hand": LOOP + "    optimizer.param_groups[0]['lr'] = 0.5",
    "an unread loop": "from far import tools\ntools.train(scheduler)",
    "an unread use of the optimizer": "from far import tools\ntools.adjust(optimizer)\n" + LOOP,
    "a second scheduler": "torch.optim.lr_scheduler.StepLR(optimizer, 2)\n" + LOOP,
    "a jump": "scheduler.seek(5)\n" + LOOP,
    "an early end": LOOP + "    if os.path.exists('stop'): break",
}


@pytest.mark.parametrize("name", DRAWN)
def test_the_rates_and_the_length_are_those_of_the_real_run(name, tmp_path, capsys):
    path = str(write(tmp_path, {"a.py": START + DRAWN[name]}))
    rates = []
    with register_optimizer_step_pre_hook(lambda own, *_: rates.append(own.param_groups[0]["lr"])):
        runpy.run_path(path)
    steps = ",".join(map(str, range(len(rates))))
    assert main(["show", path, "--steps-per-epoch", "4", "--json", "--at", steps]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert shown["total"] == len(rates)
    assert list(shown["at"].values()) == approx(rates)


@pytest.mark.parametrize("name", REFUSED)
def test_a_scheduler_that_may_not_decide_the_rate_is_refused(name, tmp_path):
    with pytest.raises(lp.ScheduleError, match=r"The curve is not known.*lrplan trace"):
        read(tmp_path, {"a.py": START + BUILD + REFUSED[name]})


def test_a_rate_set_beside_the_scheduler_for_accelerate_is_refused(tmp_path):
    text = START + "from lrplan.adapters.accelerate import prepare\n"
    text += "scheduler = prepare(accelerator, optimizer, 'cosine(total=12)')\n" + LOOP
    assert read(tmp_path, {"a.py": text}).schedule.total == 12
    with pytest.raises(lp.ScheduleError, match="also sets the rate by hand"):
        read(tmp_path, {"a.py": text + "    optimizer.param_groups[0]['lr'] = 0.5"})
