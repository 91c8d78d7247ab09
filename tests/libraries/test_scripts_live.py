"""Training scripts, read by lrplan and then really run on torch."""

import runpy
import textwrap

import pytest
from reading import read
from torch.optim.optimizer import register_optimizer_step_pre_hook

import lrplan as lp

pytestmark = pytest.mark.filterwarnings(
    "ignore"
)  # Some scripts make the mistakes that torch warns of.

START = """
import argparse, bisect, dataclasses, math, os
from functools import partial
import torch
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

loader = DataLoader(range(5))
optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
def set_rate(value):
    for group in optimizer.param_groups:
        group["lr"] = value
"""
EACH_EPOCH = """
for epoch in range(6):
    for batch in loader:
        optimizer.step()
    scheduler.step()
"""
EACH_STEP = """
for epoch in range(6):
    for batch in loader:
        optimizer.step()
        scheduler.step()
"""

DRAWN = {
    "no scheduler": "for step in range(7): optimizer.step()",
    "each epoch": "scheduler = lr_scheduler.StepLR(optimizer, 2, 0.5)" + EACH_EPOCH,
    "each step": "scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 6 * len(loader))"
    + EACH_STEP,
    "by position": "scheduler = lr_scheduler.LinearLR(optimizer, 0.1, 1.0, 4)" + EACH_STEP,
    "a lambda": "scheduler = lr_scheduler.LambdaLR(optimizer, lambda e: 0.9**e)" + EACH_EPOCH,
    "a partial": "def f(n, k): return min(1, (n + 1) / k)\n"
    "scheduler = lr_scheduler.LambdaLR(optimizer, lr_lambda=partial(f, k=8))" + EACH_STEP,
    "a sequence": "parts = [lr_scheduler.ConstantLR(optimizer, 0.5, 3), "
    "lr_scheduler.ExponentialLR(optimizer, 0.9)]\n"
    "scheduler = lr_scheduler.SequentialLR(optimizer, parts, [3])" + EACH_STEP,
    "transformers": "from transformers import get_scheduler\n"
    "scheduler = get_scheduler('cosine', optimizer, 4, 6 * len(loader))" + EACH_STEP,
    "a counter and a break": """
        n = 0
        while True:
            set_rate(0.1 * (n + 1) / 4 if n < 4 else 0.1 / math.sqrt(n - 3))
            optimizer.step()
            n += 1
            if n > 12:
                break
        """,
    "a condition of while": """
        n = 2
        while n < 9:
            set_rate(1 / n)
            optimizer.step()
            n += 1
        """,
    "epochs and batches": """
        def adjust(epoch, i):
            rate = 0.1 * 0.5 ** bisect.bisect_right([2, 4], epoch)
            if epoch == 1 and i < 3:
                set_rate(rate * (i + 1) / 3)
                return
            set_rate(rate)
        for epoch in range(1, 6):
            for i, batch in enumerate(loader):
                adjust(epoch, i)
                optimizer.step()
        """,
    "a global step": """
        done = 0
        for epoch in range(4):
            for batch in loader:
                done += 1
                set_rate(0.1 * max(0.2, 1 - done / (4 * len(loader))))
                optimizer.step()
        """,
    "a return at a global step": """
        def train(limit, done=0):
            for epoch in range(9):
                for batch in loader:
                    set_rate(1 / (done + 1))
                    optimizer.step()
                    done += 1
                    if done >= limit:
                        return
        train(12)
        """,
    "a break after some epochs": """
        for epoch in range(99):
            for batch in loader:
                optimizer.step()
            if epoch == 2:
                break
        """,
    "whole epochs up to a global step": """
        done = 0
        while done < 12:
            for batch in loader:
                optimizer.step()
                done += 1
        """,
    "a break of both loops": """
        done = 0
        for epoch in range(5):
            for batch in loader:
                optimizer.step()
                done += 1
                if done >= 12:
                    break
            if done >= 12:
                break
        """,
    "a lambda whose variable changes afterwards": "n = 40\n"
    "scheduler = lr_scheduler.LambdaLR(optimizer, lambda k: 1 - k / n)" + EACH_STEP + "n = 9",
    "accumulation under any name": """
        k, loader = 4, DataLoader(range(20))
        scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 15)
        for epoch in range(3):
            for i, batch in enumerate(loader):
                if (i + 1) % k == 0:
                    optimizer.step()
                    scheduler.step()
        """,
    "lrplan's value": """
        import lrplan as lp
        plan = lp.cosine(0.1, warmup=2, total=9)
        for step in range(9):
            set_rate(plan(step))
            optimizer.step()
        """,
    "once an epoch": """
        for epoch in range(5):
            set_rate(0.1 * 0.1 ** (epoch // 2))
            for batch in loader:
                optimizer.step()
        """,
    "arguments": """
        parser = argparse.ArgumentParser()
        parser.add_argument("--peak-lr", type=float, default="3e-2")
        parser.add_argument("--flat", action="store_true")
        args = parser.parse_args([])
        for step in range(8):
            set_rate(args.peak_lr if args.flat else args.peak_lr * (1 - step / 8))
            optimizer.step()
        """,
    "a dataclass": """
        @dataclasses.dataclass
        class Settings:
            steps: int = 5
            drops: list = dataclasses.field(default_factory=lambda: [2, 6])
            def rate(self, step):
                return 0.5 ** sum(step >= drop for drop in self.drops)
        settings = Settings(steps=9)
        for step in range(settings.steps):
            set_rate(settings.rate(step))
            optimizer.step()
        """,
}

REFUSED = {
    "a break of the inner loop alone": """
        done = 0
        for epoch in range(5):
            for batch in loader:
                optimizer.step()
                done += 1
                if done >= 12:
                    break
        """,
    "a rate that compounds": """
        for step in range(9):
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
        """,
    "a rate that is set only at first": """
        for step in range(9):
            if step < 3:
                set_rate(step / 3)
            optimizer.step()
        """,
    "a branch on the environment": """
        peak = 0.1 if os.environ.get("BIG") else 0.2
        for step in range(9):
            set_rate(peak / (step + 1))
            optimizer.step()
        """,
    "a scheduler that is never stepped": "scheduler = lr_scheduler.StepLR(optimizer, 2)\n"
    "for step in range(9): optimizer.step()",
    "a scheduler that is stepped first": "scheduler = lr_scheduler.StepLR(optimizer, 2)\n"
    "for step in range(9): scheduler.step(); optimizer.step()",
    "two schedulers": "scheduler = lr_scheduler.StepLR(optimizer, 2)\n"
    "other = lr_scheduler.ExponentialLR(optimizer, 0.9)" + EACH_STEP,
    "epochs that are cut short": "scheduler = lr_scheduler.StepLR(optimizer, 2)"
    + EACH_EPOCH.replace(
        "batch in loader:", "i, batch in enumerate(loader):\n        if i > 2: break"
    ),
    "two stages": """
        for step in range(5):
            optimizer.step()
        set_rate(0.01)
        for step in range(5):
            optimizer.step()
        """,
    "a scheduler for each seed": """
        for seed in range(3):
            scheduler = lr_scheduler.StepLR(optimizer, 2)
            for step in range(9):
                optimizer.step()
                scheduler.step()
        """,
    "a scheduler that is stepped twice": "scheduler = lr_scheduler.StepLR(optimizer, 2)\n"
    "scheduler.step()" + EACH_STEP,
    "groups from a comprehension": "optimizer = torch.optim.SGD("
    "[{'params': [p], 'lr': 0.01} for p in model.parameters()], lr=0.1)\n"
    "scheduler = lr_scheduler.StepLR(optimizer, 2)" + EACH_STEP,
    "a rate from a handler": """
        try:
            torch.load("last.pt")
            peak = 0.01
        except FileNotFoundError:
            peak = 0.1
        for step in range(9):
            set_rate(peak)
            optimizer.step()
        """,
    "an update now and then": """
        for step in range(9):
            set_rate(1 / (step + 1))
            if step % 3 == 0:
                optimizer.step()
        """,
}


def script(body):
    head, newline, rest = body.partition("\n")
    return START + (body if head else newline + textwrap.dedent(rest))


@pytest.mark.parametrize("name", DRAWN)
def test_the_curve_is_the_one_that_the_script_applies(name, tmp_path):
    text = script(DRAWN[name])
    text = (
        text.replace(START, START.partition("def set_rate")[0])
        if "set_rate(" not in DRAWN[name]
        else text
    )
    text = (
        text.replace("from torch.optim import lr_scheduler\n", "")
        if "scheduler" not in DRAWN[name]
        else text
    )
    found = read(tmp_path, {"train.py": text}, steps_per_epoch=5)
    applied = []
    hook = register_optimizer_step_pre_hook(
        lambda optimizer, *_: applied.append(optimizer.param_groups[0]["lr"])
    )
    try:
        runpy.run_path(str(tmp_path / "train.py"), run_name="__main__")
    finally:
        hook.remove()
    assert found.schedule.values() == pytest.approx(applied)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_followed_is_refused(name, tmp_path):
    with pytest.raises(lp.ScheduleError) as refusal:
        read(tmp_path, {"train.py": script(REFUSED[name])}, steps_per_epoch=5)
    assert refusal.value.kind == "unreadable"
