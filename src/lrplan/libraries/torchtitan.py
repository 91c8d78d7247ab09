"""torchtitan: its one schedule, under the names of `decay_type`, and its configs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lrplan.configs import Config, Script, Tree, report_misspelt
from lrplan.libraries import kit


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
    return kit.join_phases(
        (kit.WARMUP, warmup_steps, kit.Ramp(0.0, lr, warmup_steps + 1).after(-1)),
        (
            None,
            None,
            kit.decay_curve(lr, 0.0, max(1, total - warmup_steps), kit.LINEAR).after(warmup_steps),
        ),
        peak=lr,
        floor=0.0,
        horizon=kit.first_length(total),
    )


_OPTIONS = ("warmup_steps", "decay_ratio", "decay_type", "min_lr_factor", "lr_min", "total_steps")
_RATE_KEYS = ("optimizer.lr", "optimizer._args_.0", "optimizer.param_groups.0.optimizer_kwargs.lr")
_TYPES = ("linear", "sqrt", "cosine")


def _matches(tree: Mapping[str, Any]) -> bool:
    named = kit.has_keys(tree, "job", "dump_folder", "description") or kit.has_keys(
        tree, "model", "flavor"
    )
    if named and any(table in tree for table in ("optimizer", "lr_scheduler", "training")):
        return True
    plain = not kit.has_keys(
        tree, "lr_scheduler", "name", "type", "_name", "_target_", "class_path"
    )
    return (
        plain
        and kit.has_keys(tree, "training", "steps")
        and kit.has_keys(tree, "lr_scheduler", *_OPTIONS)
    )


def _recipes(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Give the config that each function of a `config_registry.py` returns."""
    for name, result in script.recipes() if "torchtitan" in script.text else ():
        tree = script.plain(result)
        if isinstance(tree, Tree) and str(tree.get("_target_")).endswith("Trainer.Config"):
            yield name, tree


def _read(config: Config) -> kit.Schedule:
    report_misspelt(config, ["lr_scheduler"])
    report_misspelt(config, ["lr"], under="optimizer")
    if config.peek("lr_scheduler") is None and config.peek("training.warmup_steps") is not None:
        name, options = (
            "linear_warmup_linear_decay",
            kit.read_options(config, ["warmup_steps"], "training"),
        )
    else:
        name = kit.read_choice(config, "lr_scheduler.decay_type", _TYPES, "linear")
        options = kit.read_section(config, _OPTIONS, "lr_scheduler", ("_target_", "_args_"))
        if "total_steps" in options:  # It times the schedule, and the run may end elsewhere.
            options["steps"] = options.pop("total_steps")
        options.pop("decay_type", None)
        if "lr_min" in options:  # The older name, which is a factor too.
            options.setdefault("min_lr_factor", options.pop("lr_min"))
            config.notes.append("lr_min is a share of the peak, and not a rate.")
        if config.peek("training.warmup_steps") is not None:
            message = "training.warmup_steps has no effect beside lr_scheduler. Move it there."
            config.report("no-effect", "training.warmup_steps", message)
    steps = kit.period(
        "training.steps", kit.read_or_default(config, "training.steps", 10_000, config.facts.length)
    )
    if isinstance(steps, int) and steps > kit.count("total_steps", options.get("steps", steps)):
        cause = "Past total_steps, torchtitan's decay climbs again or goes below 0. Raise it."
        raise kit.ScheduleError(cause, key="total_steps")
    lr = kit.read_or_default(config, kit.first_set(config, *_RATE_KEYS), 8e-4)
    return kit.dialect(f"torchtitan.{name}", lr=lr, **options).over(steps)


TRAINER = kit.Trainer("torchtitan", _read, matches=_matches, script=_recipes, refines=("hydra",))
