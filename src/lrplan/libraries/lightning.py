"""The configs of LightningCLI."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Tree, nested
from lrplan.libraries import kit

_HOLDERS = ("", "model.init_args.", "model.")
"""Where an optimizer and a scheduler are given: to the CLI, or as arguments of the model."""
_OPTIMIZERS = ("optimizer", "optimizer_init")
_SCHEDULERS = ("lr_scheduler", "scheduler", "lr_scheduler_init")


def _root(tree: Mapping[str, Any]) -> str:
    return "fit." if isinstance(tree.get("fit"), Mapping) else ""


def _matches(tree: Mapping[str, Any]) -> bool:
    top = tree["fit"] if _root(tree) else tree
    found = dict(kit.sections(top))
    places = (f"{holder}{key}." for holder in _HOLDERS for key in (*_OPTIMIZERS, *_SCHEDULERS))
    given = [at for at in places if at in found]
    if "seed_everything" in top and "trainer" in top:
        return bool(given) or isinstance(top.get("optimizer"), str)
    named = [at for at in given if "class_path" in found[at]]
    return bool(named) and ("trainer" in top or "train" not in top)


def _read(config: Config) -> kit.Schedule:
    # Lightning's parser takes `init_args.lr` as two keys.
    for _, section in list(kit.sections(config.file)):
        if isinstance(section, Tree):
            nested(section)
    config.enter("", config.file)
    root = _root(config.tree)
    length = kit.trainer_length(config, root + "trainer.max_steps", root + "trainer.max_epochs")
    limits = (config.peek(f"{root}trainer.max_{name}") for name in ("epochs", "time"))
    if length is None and config.facts.length is None and all(limit is None for limit in limits):
        config.notes.append("No limit is set, so the run has Lightning's default of 1000 epochs.")
        length = "1000 epochs"
    return kit.with_length(_with_callbacks(config, root, _schedule(config, root)), length)


def _with_callbacks(config: Config, root: str, schedule: kit.Schedule) -> kit.Schedule:
    """Apply `StochasticWeightAveraging`, which takes the rate over, and refuse a rate finder."""
    key = root + "trainer.callbacks"
    listed = config.peek(key)
    places = [f"{key}.{i}" for i in range(len(listed[:100]))] if isinstance(listed, list) else [key]
    for at in places:
        name = str(config.peek(_class_key(config, at))).rpartition(".")[2]
        if name == "LearningRateFinder":
            raise kit.ask_to_trace(
                f"{name} chooses the rate when the job starts.", key="class_path"
            )
        if name == "StochasticWeightAveraging":
            return _averaged(config, root, f"{at}.init_args.", schedule)
    return schedule


def _averaged(config: Config, root: str, at: str, schedule: kit.Schedule) -> kit.Schedule:
    start = config.get(at + "swa_epoch_start", 0.8)
    if not isinstance(start, int):
        epochs = kit.count("max_epochs", config.get(root + "trainer.max_epochs"))
        start = int(epochs * kit.real("swa_epoch_start", start))
    config.notes.append(f"StochasticWeightAveraging replaces the scheduler from epoch {start} on.")
    anneal = kit.count("annealing_epochs", config.get(at + "annealing_epochs", 10))
    shape = "cosine" if config.get(at + "annealing_strategy", "cos") == "cos" else "linear"
    whole = kit.count("max_epochs", config.get(root + "trainer.max_epochs", 1000))
    why = "The averaging starts from the rate of one epoch."
    epoch = kit.required_steps(config, "1 epoch", why)
    before = max(start - 1, 0)
    reached = schedule.over(f"{whole} epochs").over(config.facts)(before * epoch)
    change = kit.ramp(reached, config.get(at + "swa_lrs"), over=f"{anneal} epochs", shape=shape)
    if (rest := whole - before - anneal) < 0:
        config.stop = whole * epoch
    parts = [schedule.over(f"{before} epochs")] if before else []
    parts += [change.staircase("1 epoch"), *([kit.hold(over=f"{rest} epochs")] if rest > 0 else [])]
    return kit.chain(*parts)


def _schedule(config: Config, root: str) -> kit.Schedule:
    optimizer, scheduler = (
        kit.first_set(config, *(root + holder + key for holder in _HOLDERS for key in keys))
        for keys in (_OPTIMIZERS, _SCHEDULERS)
    )
    lr = _rate(config, root, optimizer)
    by_the_cli = optimizer == root + "optimizer"
    scheduler = root + "lr_scheduler" if by_the_cli else scheduler
    if config.peek(scheduler) is None:
        if not by_the_cli:
            config.notes.append("The model may add a scheduler in its code, which is not read.")
        config.notes.append("There is no lr_scheduler, so the rate is constant.")
        return kit.constant(lr)
    key = _class_key(config, scheduler)
    options = {
        name: value
        for at in _argument_keys(config, scheduler)
        for name in config.peek(at) or ()
        if name not in (*kit.NOT_OPTIONS, "class_path", "init_args", "dict_kwargs")
        and (value := config.get(f"{at}.{name}", None)) is not None
    }
    interval = "epoch"
    if scheduler != root + "lr_scheduler" and not kit.counts_by_itself(config.get(key)):
        holder = scheduler.rpartition(".")[0]
        interval = kit.read_interval(config, holder + ".", scheduler, "epoch")
    return kit.scheduler_from_class(key, config.get(key), lr, options, interval)


def _class_key(config: Config, path: str) -> str:
    return path if isinstance(config.peek(path), str) else f"{path}.class_path"


def _argument_keys(config: Config, path: str) -> list[str]:
    places = (f"{path}.init_args", path, f"{path}.dict_kwargs")
    return [at for at in places if isinstance(config.peek(at), Mapping)]


def _rate(config: Config, root: str, optimizer: str) -> float:
    keys = [f"{optimizer}.{at}lr" for at in ("init_args.", "", "dict_kwargs.")]
    if optimizer != root + "optimizer" or config.peek(optimizer) is None:
        keys += [root + at + key for at in _HOLDERS[1:] for key in ("lr", "learning_rate")]
    key = kit.first_set(config, *keys)
    if config.peek(optimizer) is None and config.peek(key) is None:
        raise kit.ask_to_set("There is no optimizer. Pass its rate with", key)
    return kit.optimizer_rate(config, key, config.peek(_class_key(config, optimizer)))


TRAINER = kit.Trainer(
    "lightning-cli",
    _read,
    checked_against="Lightning 2.6.6",
    epoch=math.ceil,
    matches=_matches,
    refines=("transformers",),
)
