"""torchtitan: its one schedule, under the names of `decay_type`, and its configs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from lrplan.configs import Config, Tree, report_misspelt
from lrplan.libraries import kit

if TYPE_CHECKING:
    from lrplan.configs import Script


def _warmup_stable_decay(
    shape: kit.Shape,
    span: kit.Span,
    *,
    lr: kit.Rate,
    steps: kit.Total[kit.Count] | None = None,
    warmup_steps: kit.Steps = 200,
    decay_ratio: kit.Rate | None = None,
    min_lr_factor: kit.Rate = 0.0,
) -> kit.Curve:
    """Rise by `(step + 1) / warmup_steps`, and decay over the last `decay_ratio` of the run."""
    total = steps or span.step(span.end)
    warmup = min(warmup_steps, total)
    asked = total - warmup if decay_ratio is None else round(total * decay_ratio)
    length = min(asked, total - warmup)
    rest = kit.hold_value(lr)
    if length:
        rest = kit.decay_curve(lr, lr * min_lr_factor, length, shape).after(total - length)
    return kit.join_phases(
        (kit.WARMUP, warmup, kit.Ramp(0.0, lr, warmup).after(-1)),
        (kit.STABLE, total - length, kit.Const(lr)),
        (None, None, rest),
        peak=lr,
        floor=rest.floor,
        horizon=kit.first_length(total),
    ).with_notes(
        warmup > 0 and "The warm-up counts from 1, so its last update already has the peak.",
        warmup < warmup_steps and f"warmup_steps is cut to the run's {total} steps.",
        length < asked and f"The decay is cut to the {length} steps that follow the warm-up.",
    )


for _name, _shape in {"linear": "linear", "sqrt": "1-sqrt", "cosine": "cosine"}.items():
    kit.register(f"torchtitan.{_name}")(partial(_warmup_stable_decay, kit.SHAPES[_shape]))


@kit.register("torchtitan.linear_warmup_linear_decay")
def before_decay_types(
    span: kit.Span, *, lr: kit.Rate, steps: kit.Count | None = None, warmup_steps: kit.Steps = 200
) -> kit.Curve:
    """The schedule of configs with `training.warmup_steps`: `(step + 1) / (warmup_steps + 1)`."""
    total = steps or span.step(span.end)
    fall = kit.decay_curve(lr, 0.0, max(1, total - warmup_steps), kit.LINEAR)
    return kit.join_phases(
        (kit.WARMUP, warmup_steps, kit.Ramp(0.0, lr, warmup_steps + 1).after(-1)),
        (None, None, fall.after(warmup_steps)),
        peak=lr,
        floor=0.0,
        horizon=kit.first_length(total),
    )


_OPTIONS = ("warmup_steps", "decay_ratio", "decay_type", "min_lr_factor", "lr_min", "total_steps")
_GROUPS = {"optim.optimizer.optimizers": "lr", "optimizer.param_groups": "optimizer_kwargs.lr"}
"""The lists of parameter groups, from the newest layout back, and the key of each group's rate."""
_DEFAULT_RATES = {"AdamW": 8e-4, "Adam": 1e-3, "DistMuon": 1e-3}
_TYPES = ("linear", "sqrt", "cosine")


def _matches(tree: Mapping[str, Any]) -> bool:
    is_named = kit.has_keys(tree, "job", "dump_folder", "description")
    if is_named or kit.has_keys(tree, "model", "flavor"):
        return any(table in tree for table in ("optim", "optimizer", "lr_scheduler", "training"))
    if kit.has_keys(tree, "lr_scheduler", "name", "type", "_name", "_target_", "class_path"):
        return False
    return kit.has_keys(tree, "training", "steps") and kit.has_keys(tree, "lr_scheduler", *_OPTIONS)


def _recipes(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the config that each function in a file of recipes returns, with its name."""
    for name, result in script.recipes() if "torchtitan" in script.text else ():
        tree = script.plain(result)
        if isinstance(tree, Tree) and str(tree.pop("_target_", "")).endswith("Trainer.Config"):
            tree["_recipe_"] = name
            yield name, tree
        elif re.search(rf"def {name}\([^)]*\) -> \w*Trainer\.Config:", script.text):
            yield name, {"_recipe_": name, "_is_unknown_": True}


def _read(config: Config) -> kit.Schedule:
    config.selected = config.selected or config.peek("_recipe_")
    if config.peek("_is_unknown_"):
        cause = f"{config.selected} builds its config with code that is not followed."
        raise kit.ask_to_trace(cause)
    report_misspelt(config, ["lr_scheduler"])
    report_misspelt(config, ["lr"], under="optimizer")
    steps = kit.read_or_default(config, "training.steps", 10_000, config.facts.length)
    section = "lr_scheduler" if config.peek("optim") is None else "optim.lr_scheduler"
    if config.peek(section) is None and config.peek("training.warmup_steps") is not None:
        name = "linear_warmup_linear_decay"
        options = kit.read_options(config, ["warmup_steps"], "training")
    else:
        name = kit.read_choice(config, f"{section}.decay_type", _TYPES, "linear")
        options = _scheduler_options(config, section)
    schedule = kit.dialect(f"torchtitan.{name}", lr=_rate(config), **options)
    steps = kit.period("training.steps", steps)
    if isinstance(steps, int) and steps > kit.count("total_steps", options.get("steps", steps)):
        config.notes.append("The rate is held after total_steps. In older releases it is not.")
    return schedule.over(steps)


def _scheduler_options(config: Config, section: str) -> dict[str, Any]:
    """Read the scheduler's section, under the names that the dialect has for its options."""
    target = config.peek(f"{section}._target_")
    if target and not str(target).endswith("LRSchedulersContainer.Config"):
        raise kit.ask_to_trace(f"{section} is a {kit.brief(target)}, which is not drawn.")
    options = kit.read_section(config, _OPTIONS, section, ("_target_", "_args_"))
    options.pop("decay_type", None)
    if "total_steps" in options:  # It times the schedule, and the run may end elsewhere.
        options["steps"] = options.pop("total_steps")
    if "lr_min" in options:  # The older name, which is a factor too.
        options.setdefault("min_lr_factor", options.pop("lr_min"))
        config.notes.append("lr_min is a share of the peak, and not a rate.")
    for key in ("decay_ratio", "min_lr_factor"):
        if kit.real(key, options.get(key, 0)) > 1:
            message = f"torchtitan refuses a {key} above 1. Write a share, such as 0.1."
            config.report("refused", f"{section}.{key}", message)
    if config.peek("training.warmup_steps") is not None:
        message = "training.warmup_steps has no effect beside lr_scheduler. Move it there."
        config.report("no-effect", "training.warmup_steps", message)
    return options


def _rate(config: Config) -> Any:
    """Read the peak. If the parameter groups have different ones, the user selects a group."""
    key = kit.first_set(config, *_GROUPS)
    if config.peek("optim") is None and config.peek(key) is None:
        key = kit.first_set(config, "optimizer.lr", "optimizer._args_.0")
        return kit.read_or_default(config, key, _DEFAULT_RATES["AdamW"])
    groups = config.peek(key)
    rates = {}
    for index in range(len(groups) if isinstance(groups, list) and groups else 1):
        group = f"{key}.{index}"
        name = str(config.peek(f"{group}._target_")).removesuffix(".Config").rpartition(".")[2]
        lr = f"{group}.{_GROUPS[key]}"
        default = _DEFAULT_RATES.get(name)
        rate = kit.read_or_default(config, lr, default) if default else config.get(lr)
        rates[f"group-{index}"] = kit.rate(lr, rate)
    if len(set(rates.values())) == 1:
        return rates["group-0"]
    return rates[config.select(list(rates), "parameter groups with their own rates")]


TRAINER = kit.Trainer(
    "torchtitan",
    _read,
    checked_against="torchtitan 0.5.0",
    ignores=r"\.adjust_lr_fn$|lr_scheduler\._target_$",
    matches=_matches,
    script=_recipes,
    refines=("hydra",),
)
