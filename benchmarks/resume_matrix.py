"""Count the resumes that differ from an unbroken run: python benchmarks/resume_matrix.py."""

import io
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim import lr_scheduler as stock

import lrplan as lp
from lrplan.adapters.torch import Scheduler

Build = Callable[[Optimizer], stock.LRScheduler]

TOTAL, WARMUP = 100, 10
SAVE_POINTS = (0, 1, 5, 10, 11, 50, 85, 99)
ORDERS = {
    "build, load optimizer, load scheduler": ("build", "optimizer", "scheduler"),
    "build, load scheduler, load optimizer": ("build", "scheduler", "optimizer"),
    "load optimizer, build, load scheduler": ("optimizer", "build", "scheduler"),
    "build, load scheduler alone": ("build", "scheduler"),
}


def warmed(*parts: Build, at: tuple[int, ...] = ()) -> Build:
    """Put a warm-up before torch's schedulers, as its documentation shows."""
    return lambda o: stock.SequentialLR(
        o, [stock.LinearLR(o, 0.01, 1, WARMUP), *(part(o) for part in parts)], [WARMUP, *at]
    )


def by_function(text: str) -> Build:
    """Use `LambdaLR` where torch has no class for a recipe."""
    s = lp.parse(text).over(TOTAL)
    return lambda o: stock.LambdaLR(o, lambda n: s(n))


RECIPES: dict[str, Build | None] = {
    "constant(1, warmup=10)": lambda o: stock.LinearLR(o, 0.01, 1, WARMUP),
    "linear(1, warmup=10)": warmed(lambda o: stock.LinearLR(o, 1, 0, 90)),
    "cosine(1, warmup=10)": warmed(lambda o: stock.CosineAnnealingLR(o, 90)),
    "polynomial(1, warmup=10)": warmed(lambda o: stock.PolynomialLR(o, 90, 2)),
    "wsd(1, warmup=10)": warmed(
        lambda o: stock.ConstantLR(o, 1), lambda o: stock.LinearLR(o, 1, 0, 20), at=(80,)
    ),
    "step(1, warmup=10, every=30)": warmed(lambda o: stock.StepLR(o, 30)),
    "exponential(1, warmup=10, factor=0.97)": warmed(lambda o: stock.ExponentialLR(o, 0.97)),
    "multistep(1, warmup=10, at=[40, 80])": warmed(lambda o: stock.MultiStepLR(o, [30, 70])),
    "one_cycle(1)": lambda o: stock.OneCycleLR(o, 1, TOTAL, cycle_momentum=False),
    "cyclic(1, period=40)": lambda o: stock.CyclicLR(o, 0, 1, 20, cycle_momentum=False),
    "inverse_sqrt(1, warmup=10)": None,
    "piecewise({0: 0, 10: 1, 100: 0.1})": None,
    f"table({[1 / n for n in range(1, TOTAL + 1)]})": None,
}


def fresh() -> Optimizer:
    """Make an SGD with one weight, under a unit gradient."""
    weight = torch.zeros((), dtype=torch.float64, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    return torch.optim.SGD([weight], lr=1.0)


def train(optimizer: Optimizer, scheduler: stock.LRScheduler, updates: int) -> list[float]:
    """Give the rates applied, as how far each update moves the weight."""
    weight, rates = optimizer.param_groups[0]["params"][0], []
    for _ in range(updates):
        weight.data.zero_()
        optimizer.step()
        scheduler.step()
        rates.append(-weight.item())
    return rates


def broken(build: Build, stop: int, order: tuple[str, ...]) -> list[float]:
    """Train, save at `stop`, resume in the given order, and train to the end."""
    optimizer, file = fresh(), io.BytesIO()
    rates = train(optimizer, scheduler := build(optimizer), stop)
    torch.save({"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}, file)
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    parts = {"optimizer": fresh()}
    for action in order:
        if action == "build":
            parts["scheduler"] = build(parts["optimizer"])
        else:
            parts[action].load_state_dict(saved[action])
    return rates + train(parts["optimizer"], parts["scheduler"], TOTAL - stop)


def differing(builds: list[Build], order: tuple[str, ...], tolerance: float) -> int:
    """Count the cells of one order that leave their unbroken run."""
    count = 0
    for build in builds:
        whole = train(optimizer := fresh(), build(optimizer), TOTAL)
        gaps = (abs(np.subtract(broken(build, stop, order), whole)) for stop in SAVE_POINTS)
        count += sum(gap.max() > tolerance for gap in gaps)
    return int(count)


def matrix() -> dict[str, tuple[int, int]]:
    """Give lrplan's count and torch's for each order. Only torch is allowed rounding errors."""
    ours = [partial(Scheduler, schedule=lp.parse(text).over(TOTAL)) for text in RECIPES]
    theirs = [build or by_function(text) for text, build in RECIPES.items()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            name: (differing(ours, order, 0), differing(theirs, order, 1e-9))
            for name, order in ORDERS.items()
        }


if __name__ == "__main__":
    print(f"Of {len(RECIPES) * len(SAVE_POINTS)} resumes in each order, these differ:")
    for name, (lrplan, pytorch) in matrix().items():
        print(f"{name:40} lrplan {lrplan:3}   torch {pytorch:3}")
