"""Train small tasks at the range test's suggestion, and at those of other rules.

    python benchmarks/range_rules.py

It prints the table of docs/peak.md, in about four minutes.
"""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

import lrplan as lp
from lrplan.adapters.torch import Scheduler, range_test
from lrplan.adapters.torch._sweep_result import Trend

Task = tuple[nn.Module, Callable[[], Tensor], Callable[[], Tensor]]
"""A model, its loss on a fresh batch, and its final loss."""

GRID = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)
OPTIMIZERS = {
    "SGD": partial(torch.optim.SGD, lr=1),
    "momentum": partial(torch.optim.SGD, lr=1, momentum=0.9),
    "AdamW": torch.optim.AdamW,
}


def supervised(model: nn.Module, loss: Callable, x: Tensor, y: Tensor) -> Task:
    """Train on batches of 64."""

    def on(rows: Tensor | slice) -> Tensor:
        return loss(model(x[rows]), y[rows])

    return model, lambda: on(torch.randint(len(x), (64,))), lambda: on(slice(None))


def quadratic() -> Task:
    """A bowl on which SGD is stable up to a rate of 0.2."""
    model = nn.ParameterList([torch.ones(20)])

    def loss() -> Tensor:
        return (torch.logspace(-1, 1, 20) * model[0] ** 2).sum() / 2

    return model, loss, loss


def mlp() -> Task:
    """Learn the classes that a random network gives."""
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x = normal(4096, 20)
    y = (torch.tanh(x @ normal(20, 32) / 3) @ normal(32, 10)).argmax(1)
    layers = nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
    return supervised(nn.Sequential(*layers), cross_entropy, x, y)


def cnn() -> Task:
    """Tell ten noisy patterns apart, with BatchNorm."""
    generator = torch.Generator().manual_seed(0)
    normal = partial(torch.randn, generator=generator)
    y = torch.randint(10, (2048,), generator=generator)
    x = normal(10, 1, 8, 8)[y] + 2 * normal(2048, 1, 8, 8)
    blocks = [(nn.Conv2d(a, b, 3), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((1, 8), (8, 16))]
    model = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(256, 10))
    return supervised(model, cross_entropy, x, y)


def regression() -> Task:
    """Fit a noisy function."""
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x = normal(2048, 8)
    y = x.sin() @ normal(8, 1) + x[:, :1] * x[:, 1:2] + 0.3 * normal(2048, 1)
    return supervised(nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1)), mse_loss, x, y)


def language() -> Task:
    """The tiny language model of the examples."""
    tiny = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "train_tiny_lm.py"))
    model, (text, held_out) = tiny["TinyLM"](64), tiny["texts"]()
    loss = partial(tiny["loss_on"], model)
    return (
        model,
        lambda: loss(text, int(torch.randint(10**9, ())), 16),
        lambda: loss(held_out, 0, 256),
    )


def build(task: Callable[[], Task], kind: str, seed: int) -> tuple:
    """Give a model, its optimizer, a training step and the final loss."""
    torch.manual_seed(seed)
    model, batch_loss, final_loss = task()
    optimizer = OPTIMIZERS[kind](model.parameters())

    def step() -> Tensor:
        optimizer.zero_grad()
        (loss := batch_loss()).backward()
        optimizer.step()
        return loss

    return model, optimizer, step, final_loss


def trained(task: Callable[[], Task], kind: str, peak: float) -> float:
    """Give the loss after 300 steps."""
    _, optimizer, step, final_loss = build(task, kind, 0)
    scheduler = Scheduler(optimizer, lp.cosine(peak, warmup="5%", total=300))
    for _ in range(300):
        step()
        scheduler.step()
    return float(np.nan_to_num(final_loss().item(), nan=np.inf))


def row(task: Callable[[], Task], kind: str) -> str:
    """Compare three rules, each at its median over five sweeps, with the best of a grid."""
    ours, steepest, lowest = [], [], []
    for seed in range(5):
        result = range_test(*build(task, kind, seed)[:3])
        smooth, rates = Trend(result.losses)._smooth, result.rates[2:]
        ours += [result.peak] if result.peak else []
        steepest.append(rates[np.gradient(smooth[: smooth.argmin() + 2]).argmin()])
        lowest.append(rates[smooth.argmin()] / 10)
    best_loss, best = min((trained(task, kind, peak), peak) for peak in GRID)
    first, *others = (trained(task, kind, median(peaks)) for peaks in (ours, steepest, lowest))
    suggested = f"{min(ours):g} to {max(ours):g}" + f", {5 - len(ours)} `None`" * (len(ours) < 5)
    losses = " | ".join(f"{loss:.3f}" for loss in (first, best_loss, *others))
    return f"| {task.__name__}, {kind} | {suggested} | {best:g} | {losses} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    for task, kinds in {
        quadratic: ["SGD"],
        mlp: ["SGD", "momentum", "AdamW"],
        language: ["AdamW"],
        cnn: ["momentum", "AdamW"],
        regression: ["SGD", "AdamW"],
    }.items():
        for kind in kinds:
            print(row(task, kind), flush=True)
