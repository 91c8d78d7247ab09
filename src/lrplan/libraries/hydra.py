"""Hydra configs that name an optimizer or a scheduler with `_target_`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, IncompleteError, UnrecognisedError, compose
from lrplan.libraries import kit

_SCHEDULER = re.compile(r"(^|\.)((lr_?)?sched(uler?)?)\.$")
_OPTIMIZER = re.compile(r"(^|\.)(optimi[sz]er|optim|opt)\.$")
_DECOYS = re.compile(r"callback|profil|(^|[._])ema[._]|loss|noise")
_LENGTH_HOLDERS = (
    "trainer.",
    "pl_trainer.",
    "train.trainer.",
    "train.pl_trainer.",
    "lightning.trainer.",
    "train.",
    "training.",
    "",
)
_STEPS = ("max_steps", "max_iters", "num_steps", "total_steps")
_EPOCHS = ("max_epochs", "epochs", "num_epochs", "n_epochs")
_HORIZONS = ("T_max", "total_iters", "total_steps")


def _schedulers(tree: Mapping[str, Any]) -> list[str]:
    """List the sections that name a scheduler, each as a prefix such as "model.scheduler."."""
    targets = {
        at: s["_target_"] for at, s in kit.sections(tree) if isinstance(s.get("_target_"), str)
    }
    known = [at for at, name in targets.items() if "." in name and kit.dialect_of(name)]
    others = [
        at
        for at, name in targets.items()
        if _SCHEDULER.search(at) and not name.startswith("diffusers.schedulers")
    ]
    return known or others


def _optimizers(tree: Mapping[str, Any]) -> list[str]:
    return [
        at
        for at, section in kit.sections(tree)
        if isinstance(name := section.get("_target_"), str)
        and (_OPTIMIZER.search(at) or re.fullmatch(r"torch\.optim\.(?!lr_)[\w.]+", name))
    ]


def _matches(tree: Mapping[str, Any]) -> bool:
    if isinstance(tree.get("defaults"), list):
        return True
    named = any("_target_" in section for _, section in kit.sections(tree))
    return named and bool(_schedulers(tree) or _optimizers(tree))


def _read(config: Config) -> kit.Schedule:
    missing = compose(config)
    schedulers = _schedulers(config.tree)
    optimizers = _optimizers(config.tree)
    if not schedulers and (lost := [name for name in missing if "sched" in name]):
        cause = f"The scheduler is in {lost[0]}, which is not beside this file or above it."
        lead = f"{cause} Read the file in its own folder, or pass"
        raise kit.ask_to_set(lead, "scheduler._target_", "NAME")
    for name in ("lrplan", *(() if schedulers or optimizers else ("transformers",))):
        other = kit.trainer_of(name)  # Its keys may be in one of the defaults.
        if other.matches and other.matches(config.tree):
            return other.schedule(config)
    if not (schedulers or optimizers):
        absent = f" These defaults were not found: {', '.join(missing[:5])}." if missing else ""
        raise UnrecognisedError(
            f"No schedule found. Looked for an optimizer or a scheduler with a _target_.{absent}"
        )
    schedule = _schedule(config, schedulers, optimizers)
    if lost := [name for name in missing if re.search("optim|model|train|exp", name)]:
        _account_for_lost_file(config, lost[0])
    return schedule


def _account_for_lost_file(config: Config, name: str) -> None:
    """Refuse the optimizer's default rate while a file that may set the rate is missing."""
    cause = f"These defaults were not found, and may set the rate: {name}."
    if keys := [key for key in config.unset if re.search(r"(^|\.)(lr|learning_rate)$", key)]:
        raise kit.ask_to_set(f"{cause} Pass", keys[0])
    config.notes.append(cause)


def _schedule(config: Config, schedulers: list[str], optimizers: list[str]) -> kit.Schedule:
    length = _length(config)
    if not schedulers:
        _refuse_unnamed(config)
        at = _pick(config, optimizers, "optimizers")
        config.notes.append("No scheduler has a _target_, so the rate is constant.")
        return kit.with_length(kit.constant(_rate(config, at, [at])), length)
    at = _pick(config, schedulers, "schedulers")
    name = config.get(at + "_target_")
    options = _options(config, at)
    if not (at or optimizers or any(map(config.peek, ("optimizer.lr", "lr", "learning_rate")))):
        counts = {"num_warmup_steps": "warmup_steps", "num_training_steps": "total_steps"}
        lacking = [key for key in counts if name.startswith("transformers") and key not in options]
        raise IncompleteError(
            "This file is one group of a config, which gives the numbers. Read that config, or "
            "pass ",
            kit.override(("optimizer.lr", *lacking)),
            ".",
            format="hydra",
            needs=["peak", *map(counts.__getitem__, lacking)],
        )
    interval = "epoch"
    if not kit.counts_by_itself(name):
        by_step = name.endswith(("OneCycleLR", "CyclicLR")) or (
            isinstance(length, int)
            and any(kit.as_fraction(options.get(key)) == length for key in _HORIZONS)
        )
        interval = kit.read_interval(config, _parent(at), at[:-1], "step" if by_step else "epoch")
    lr = _rate(config, at, optimizers)
    schedule = kit.scheduler_from_class(at + "_target_", name, lr, options, interval)
    return kit.with_length(schedule, length)


def _parent(prefix: str) -> str:
    """Return the prefix of the section around another, such as "a." for "a.b."."""
    return prefix[: prefix[:-1].rfind(".") + 1]


def _pick(config: Config, places: list[str], what: str) -> str:
    """Choose one of several sections. The others belong to another optimizer, and are ignored."""
    if len(places) == 1:
        return places[0]
    chosen = config.select([at[:-1] for at in places], what) + "."
    config.ignored += [f"^{re.escape(at)}" for at in places if not chosen.startswith(at)]
    return chosen


def _options(config: Config, at: str) -> dict[str, Any]:
    keys = config.peek(at[:-1]) if at else config.tree
    skipped = (*kit.NOT_OPTIONS, "defaults", "lr")
    values = {k: config.get(at + k, None) for k in keys if k not in skipped and k[:1] != "_"}
    return {key: value for key, value in values.items() if value is not None}


def _rate(config: Config, scheduler: str, optimizers: list[str]) -> float:
    """Read the rate of the optimizer whose keys lie nearest to the scheduler's."""
    places = optimizers or [at for at, _ in kit.sections(config.tree) if _OPTIMIZER.search(at)]
    if not places:
        holders = (_parent(scheduler), "")
        keys = (at + key for at in holders for key in ("optimizer.lr", "lr", "learning_rate"))
        return kit.optimizer_rate(config, kit.first_set(config, *keys), None)
    words = set(re.split(r"[._]", scheduler))
    shared = {at: len(words & set(re.split(r"[._]", at))) for at in places}
    at = _pick(config, [at for at in places if shared[at] == max(shared.values())], "optimizers")
    key = kit.first_set(config, at + "lr", at + "learning_rate")
    return kit.optimizer_rate(config, key, config.peek(at + "_target_"))


def _length(config: Config) -> kit.RunLength:
    for at in _LENGTH_HOLDERS:
        steps = kit.first_set(config, *(at + key for key in _STEPS))
        epochs = kit.first_set(config, *(at + key for key in _EPOCHS))
        if length := kit.trainer_length(config, steps, epochs):
            return length
    return None


def _refuse_unnamed(config: Config) -> None:
    """Refuse a config whose plain keys show that its code builds a scheduler."""
    for at, section in kit.sections(config.tree):
        for key, value in () if _DECOYS.search(at) else section.items():
            if value and (_SCHEDULER.search(key + ".") or re.match(r"(lr_|num_)?warmup_", key)):
                holder = key if isinstance(value, Mapping) else "scheduler"
                lead = f"{at}{key} is set, but no scheduler has a _target_. Name its class with"
                raise kit.ask_to_set(lead, f"{at}{holder}._target_", "NAME")


TRAINER = kit.Trainer(
    "hydra",
    _read,
    checked_against="hydra-core 1.3.8",
    ignores=rf"\.(_\w+_|{'|'.join(kit.NOT_OPTIONS)})$",
    matches=_matches,
)
