"""Random options for torch's and transformers' schedulers, and the rates that they really give."""

import contextlib

import torch
from torch.optim import lr_scheduler, swa_utils


def sgd(*rates):
    groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": lr} for lr in rates]
    return torch.optim.SGD(groups, lr=rates[0])


def build(optimizer, name, params):
    kind = getattr(swa_utils if name == "SWALR" else lr_scheduler, name)
    if "schedulers" in params:
        params = params | {"schedulers": [build(optimizer, **c) for c in params["schedulers"]]}
    return kind(optimizer=optimizer, **params)


def stepped(scheduler, count):
    """The rates of `count` updates, or of those before the scheduler raises."""
    scheduler.optimizer.step()
    rates = []
    with contextlib.suppress(ValueError, ZeroDivisionError, NotImplementedError):
        for _ in range(count):
            rates.append(float(scheduler.optimizer.param_groups[0]["lr"]))
            scheduler.step()
    return rates


def torch_options(rng, lr):
    """Options for every class that is not a container."""
    pick, steps, share = rng.choice, lambda low=1: rng.randint(low, 40), rng.random
    floor = pick([0.0, lr * share()])
    strategy = pick(["cos", "linear"])
    return {
        "ConstantLR": {"factor": share(), "total_iters": steps(0)},
        "LinearLR": {
            "start_factor": pick([1.0, share(), 1e-3]),
            "end_factor": pick([1.0, share(), 0.0]),
            "total_iters": steps(),
        },
        "ExponentialLR": {"gamma": rng.uniform(0.9, 1.01)},
        "PolynomialLR": {"total_iters": steps(), "power": pick([0.0, 1.0, 3 * share()])},
        "StepLR": {"step_size": steps(), "gamma": share()},
        "MultiStepLR": {
            "milestones": [pick([steps(0), steps(-2), 7.5]) for _ in range(rng.randrange(5))],
            "gamma": share(),
        },
        "CosineAnnealingLR": {
            "T_max": pick([steps(), 3 * steps(), steps() + 0.5]),
            "eta_min": floor,
        },
        "CosineAnnealingWarmRestarts": {
            "T_0": steps(),
            "T_mult": pick([1, 2, 3]),
            "eta_min": floor,
        },
        "CyclicLR": {
            "base_lr": lr * share(),
            "max_lr": 2 * lr,
            "step_size_up": pick([steps(), steps() / 4]),
            "step_size_down": pick([None, steps(), steps() / 4]),
            "mode": pick(["triangular", "triangular2", "exp_range"]),
            "gamma": rng.uniform(0.9, 1),
        },
        "OneCycleLR": {
            "max_lr": 2 * lr * share(),
            "total_steps": 11 + 3 * steps(),
            "pct_start": pick([0.0, 0.1, 0.5, 1.0, share()]),
            "anneal_strategy": strategy,
            "div_factor": rng.uniform(2, 30),
            "final_div_factor": pick([1.0, 1e4]),
            "three_phase": pick([False, True]),
        },
        "SWALR": {
            "swa_lr": 2 * lr * share(),
            "anneal_epochs": steps(0),
            "anneal_strategy": strategy,
        },
    }


def nested_options(rng, lr, name, depth=0):
    """Options for a container, whose children may be containers where torch allows them."""
    children = []
    for i in range(rng.randint(1, 3)):
        if depth < 2 and (i == 0 or name == "ChainedScheduler") and rng.random() < 0.15:
            inner = rng.choice(["SequentialLR", "ChainedScheduler"])
            children.append({"name": inner, "params": nested_options(rng, lr, inner, depth + 1)})
        else:
            inner, params = rng.choice(list(torch_options(rng, lr).items()))
            children.append({"name": inner, "params": params})
    if name == "ChainedScheduler":
        return {"schedulers": children}
    milestones = [rng.randint(0, 60) for _ in children[1:]]
    if rng.random() < 0.9:
        milestones.sort()
    if depth == 0 and rng.random() < 0.1:
        milestones = [at + 0.5 for at in milestones]
    return {"schedulers": children, "milestones": milestones}


def transformers_options(rng, lr):
    """The `lr_scheduler_kwargs` of every type that follows no metric."""
    pick, share = rng.choice, rng.random
    cycles = {"num_cycles": pick([0.5, 0.5, 0, 1, 3 * share()])}
    floor = pick([{"min_lr": lr * share()}, {"min_lr_rate": 1.2 * share()}])
    styles = ["linear", "cosine", "1-sqrt"]
    return {
        "constant": {},
        "constant_with_warmup": {},
        "linear": {},
        "polynomial": {"lr_end": lr * share(), "power": pick([0, 1, 3 * share()])},
        "inverse_sqrt": {"timescale": pick([None, rng.randint(1, 99)])},
        "cosine": cycles,
        "cosine_with_min_lr": cycles | floor,
        "cosine_warmup_with_min_lr": cycles | floor | {"warmup_lr_rate": pick([None, share()])},
        "cosine_with_restarts": {"num_cycles": pick([0, 1, 2.5, rng.randint(2, 60)])},
        "warmup_stable_decay": cycles
        | {
            "num_decay_steps": pick([0, rng.randint(1, 99), 40 * share()]),
            "num_stable_steps": pick([None, rng.randint(0, 50)]),
            "warmup_type": pick(styles),
            "decay_type": pick(styles),
            "min_lr_ratio": pick([0, share()]),
        },
    }
