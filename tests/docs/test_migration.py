"""Both cells of every row of the migration tables, run."""

import contextlib
import importlib.util
import re
import sys
from functools import partial
from pathlib import Path

import jax
import keras
import numpy as np
import optax
import pytest
import torch
import transformers
from torch.optim import lr_scheduler, swa_utils

import lrplan as lp
from lrplan.adapters.torch import Scheduler

PAGE = (Path(__file__).parents[2] / "docs" / "migration.md").read_text("utf-8")
STEPS, PEAK = 2000, 0.1


def rows(library):
    section = PAGE.split(f"\n## {library}\n")[1].split("\n## ")[0]
    lines = re.findall(r"(?m)^\|.*", section)[2:]
    assert lines
    for line in lines:
        left, right, parts = re.fullmatch(
            r"\| `(.+?)` \| `(.+?)` \| (?:(\d+): .+)?\|", line
        ).groups()
        yield pytest.param(left, right, parts and int(parts), id=left)


def cell(code, **names):
    return eval(code, {"lp": lp, **names})  # noqa: S307 - our own manual


def sgd():
    return torch.optim.SGD([torch.zeros(1)], lr=PEAK)


def stepped(optimizer, step):
    """The rates of each update, and NaN once the scheduler has raised."""
    rates = np.full(STEPS, np.nan)
    optimizer.step()
    with contextlib.suppress(ValueError):
        for n in range(STEPS):
            rates[n] = optimizer.param_groups[0]["lr"]
            step(n + 1)
    return rates


def parting(theirs, right, tolerance=1e-12):
    same = abs(theirs - cell(right).values(STEPS)) <= tolerance * PEAK
    return None if same.all() else int(same.argmin())


@pytest.mark.parametrize(("left", "right", "parts"), [*rows("torch")])
def test_torch(left, right, parts):
    opt = sgd()
    theirs = cell(left, opt=opt, SWALR=swa_utils.SWALR, **vars(lr_scheduler))
    if not isinstance(theirs, lr_scheduler.ReduceLROnPlateau):
        assert parting(stepped(opt, lambda _: theirs.step()), right) == parts
        return
    ours = Scheduler(sgd(), lp.constant(PEAK), plateau=cell(right))
    for metric in (5, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3, 3):
        ours.step()
        ours.observe(metric)
        theirs.step(metric)
        assert ours.get_last_lr() == theirs.get_last_lr()
    assert (ours.get_last_lr(), parts) == ([PEAK / 4], None)


def test_every_torch_scheduler_has_a_row():
    assert {name for name in lr_scheduler.__all__ if f"| `{name}(" not in PAGE} == {"LRScheduler"}


@pytest.mark.parametrize(("left", "right", "parts"), [*rows("transformers")])
def test_transformers(left, right, parts):
    name, *options = cell(f"[{left}]")
    theirs = transformers.get_scheduler(name, opt := sgd(), 100, 1000, *options)
    assert parting(stepped(opt, lambda _: theirs.step()), right) == parts


@pytest.mark.parametrize(("left", "right", "parts"), [*rows("timm")])
def test_timm(left, right, parts, monkeypatch):
    """On the dialect, and on timm too where it is installed. `dev` lacks its torchvision."""
    name = left.partition("(")[0]

    def dialect(_, **options):
        return lp.dialect(f"timm.{name}", lr=PEAK, t_in_epochs=False, **options)

    assert parting(cell(left, opt=None, **{name: dialect}).values(STEPS), right) == parts
    if spec := importlib.util.find_spec("timm"):
        monkeypatch.setitem(sys.modules, "timm", importlib.util.module_from_spec(spec))
        real = partial(getattr(importlib.import_module("timm.scheduler"), name), t_in_epochs=False)
        theirs = cell(left, opt=(opt := sgd()), **{name: real})
        assert parting(stepped(opt, theirs.step_update), right) == parts


@pytest.mark.parametrize(("left", "right", "parts"), [*rows("optax"), *rows("Keras")])
def test_optax_and_keras(left, right, parts):
    theirs = cell(left, **vars(optax.schedules) | vars(keras.optimizers.schedules))
    assert parting(np.asarray(jax.vmap(theirs)(np.arange(STEPS))), right, 1e-6) == parts
