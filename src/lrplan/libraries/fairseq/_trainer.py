"""fairseq's Hydra configs, and the flags of fairseq-train, which set the same options."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import REQUIRED, Config, Flags, Tree, misspelt, read_tree, report_misspelt
from lrplan.libraries import kit

_MAXIMIZE = "maximize_best_checkpoint_metric"
_FLAGS = {
    **{f"optimization.{flag}": flag for flag in ("lr", "max_update", "max_epoch", "stop_min_lr")},
    f"checkpoint.{_MAXIMIZE}": _MAXIMIZE,
}


def _matches(tree: Mapping[str, Any]) -> bool:
    listed = kit.has_keys(tree, "optimization", "lr") and isinstance(
        tree["optimization"]["lr"], list
    )
    return (
        listed
        or kit.has_keys(tree, "fairseq", "optimization")
        or kit.has_keys(tree, "optimization", "max_update")
        or kit.has_keys(tree, "lr_scheduler", "_name")
    )


def _is_command(flags: Flags) -> bool:
    return (
        "fairseq-train" in flags.launch
        or any(flag in flags for flag in ("max_update", "warmup_updates", "total_num_update"))
        or all(flag in flags for flag in ("arch", "criterion", "lr_scheduler"))
    )


def _enter_flags(config: Config) -> None:
    """Read the flags that fairseq's MMPT example keeps in sections under the key `fairseq`."""
    config.inherit("includes")
    flags = Tree()
    for section in config.tree["fairseq"].values():
        if isinstance(section, Tree):
            flags.add(section)
    config.enter("fairseq.optimization", flags)
    config.is_command = True
    config.spellings = {key: (flag,) for key, flag in _FLAGS.items()}


def _read(config: Config) -> kit.Schedule:
    if kit.has_keys(config.tree, "fairseq", "optimization"):
        _enter_flags(config)
    report_misspelt(config, ["lr_scheduler", "optimization.max_update", "optimization.max_epoch"])
    name, options = _scheduler(config, "lr_scheduler")
    if name == "pass_through":
        name, options = _scheduler_of_a_group(config)
    updates = kit.whole("max_update", config.get("optimization.max_update", 0))
    epochs = kit.whole("max_epoch", config.get("optimization.max_epoch", 0))
    if name == "lrplan":
        schedule = _lrplan_schedule(config, options)
    else:
        length = config.facts.length
        supplied = length if isinstance(length, int) and epochs <= 0 else 0
        options = {"max_update": updates or supplied} | _completed(config, name, options)
        schedule = kit.dialect(f"fairseq.{name}", **options)
    if (stop := kit.real("stop_min_lr", config.get("optimization.stop_min_lr", -1))) > 0:
        config.notes.append(f"Training stops after the first epoch that ends at or below {stop:g}.")
    never_stops = max(updates, epochs, stop) <= 0 and not config.gaps
    if never_stops and name == "polynomial_decay":
        _report_no_stop(config, options)
    return kit.with_length(schedule, _length(config, updates, epochs))


def _lrplan_schedule(config: Config, options: dict[str, Any]) -> kit.Schedule:
    """Read lrplan's own scheduler. A relative schedule multiplies the optimizer's rate."""
    schedule = kit.as_schedule("schedule", options.get("schedule"))
    if not schedule.relative:
        return schedule
    return schedule.replace(peak=_first_rate(_completed(config, "lrplan", options)["lr"]))


def _first_rate(lr: Any) -> Any:
    return lr[0] if isinstance(lr, list) and lr else lr


def _length(config: Config, updates: int, epochs: int) -> kit.RunLength:
    """Return whichever of `max_update` and `max_epoch` comes first. 0 stands for no limit."""
    if updates <= 0:
        return f"{epochs} epochs" if epochs > 0 else None
    if epochs <= 0:
        return updates
    if config.facts.steps_per_epoch:
        return min(updates, kit.steps_in(config, f"{epochs} epochs") or updates)
    config.notes.append(f"Training stops earlier if max_epoch={epochs} comes first.")
    return updates


def _report_no_stop(config: Config, options: Mapping[str, Any]) -> None:
    ends_at_0 = not kit.real("end_learning_rate", options.get("end_learning_rate", 0))
    if "total_num_update" in options and ends_at_0 and not config.peek("patience"):
        message = (
            "total_num_update does not end the run, so training goes on at rate 0 after it. "
            "Set max_update too."
        )
        config.report("zero-rate", "total_num_update", message)


def _scheduler(config: Config, key: str) -> tuple[str, dict[str, Any]]:
    """Read a scheduler's name and options. `key` holds a name, or a mapping with `_name`."""
    is_section = isinstance(config.peek(key), Mapping)
    options = config.section(key) if is_section else {"_name": config.get(key, None)}
    name = _pop_name(config, key, options)
    if name in ("lrplan", "pass_through"):
        return name, kit.read_options(config, ["schedule"]) if config.is_command else options
    known = kit.options_of(f"fairseq.{name}")
    schedulers = kit.schedulers_of("fairseq")
    of_any = {option for each in schedulers for option in kit.options_of(f"fairseq.{each}")}
    if config.is_command:
        options = _scheduler_flags(config, known, of_any)
    if name == "cosine" and "max_lr" in options:
        config.notes.append(
            "This is as in fairseq 0.10, where max_lr is the peak and lr the floor."
        )
        floor = _first_rate(_completed(config, name, {})["lr"])
        options |= {"lr": options.pop("max_lr"), "min_lr": floor}
    for option in [option for option in options if option in of_any and option not in known]:
        del options[option]
        _report_foreign(config, f"{key}.{option}" if is_section else option, name, known)
    return name, options


def _pop_name(config: Config, key: str, options: dict[str, Any]) -> str:
    """Take the scheduler's name out of its options, or else find the default."""
    name = options.pop("_name", None) or _chosen_by_defaults(config)
    if name is None and options:
        raise kit.UnreadableError(
            f"{key} has options but no _name. Add it, or pass ",
            kit.override(f"{key}._name"),
            ".",
            key=key,
        )
    if name is None:
        config.notes.append(f"{key} is not set, so this is fairseq's default, fixed.")
    elif not isinstance(name, str):
        raise kit.bad_value("_name", name, "is not the name of a scheduler.")
    return name or "fixed"


def _scheduler_flags(config: Config, known: list[str], of_any: set[str]) -> dict[str, Any]:
    """Pick out of a command the flags of any scheduler, and misspellings of the `known` ones."""
    typos = misspelt(config.tree, known, of_any)
    flags = kit.read_options(config, [f for f in config.tree if f in of_any or f in typos])
    return {k: v for k, v in flags.items() if k not in ("lr", "max_update", _MAXIMIZE)}


def _report_foreign(config: Config, key: str, name: str, known: list[str]) -> None:
    """Report an option of another scheduler. fairseq's parsers take only the chosen one's."""
    option = key.rpartition(".")[2]
    twins = {"warmup_steps": "warmup_updates", "warmup_updates": "warmup_steps"}
    fix = f"Write {twins[option]}." if twins.get(option) in known else "Remove it."
    if option == "min_lr":
        fix = "To stop training at that rate, write stop_min_lr."
    message = f"{option} is no option of {name}, so fairseq refuses to start. {fix}"
    config.report("refused", key, message)


def _scheduler_of_a_group(config: Config) -> tuple[str, dict[str, Any]]:
    """Read the scheduler of one group of a composite optimizer, with that group's rate."""
    groups = config.peek("optimizer.groups")
    if not groups or not isinstance(groups, Mapping):
        raise kit.UnreadableError("pass_through needs the schedulers under optimizer.groups.")
    group = "optimizer.groups." + config.select(list(groups), "optimizer groups", "default")
    name, options = _scheduler(config, f"{group}.lr_scheduler")
    rates = (config.get(f"{group}.{key}", None) for key in ("lr_float", "optimizer.lr", "lr"))
    config.notes.append(f"The scheduler is pass_through, so this is the one of {group}.")
    return name, options | {"lr": next((rate for rate in rates if rate is not None), None)}


def _completed(config: Config, name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Add the options that a scheduler takes from other sections, and read those given as text."""
    if options.get("lr") is None:
        # The default would be a guess where the rate may be among flags that are not known.
        options["lr"] = config.get("optimization.lr", REQUIRED if config.gaps else None)
    if options["lr"] is None:
        options["lr"] = 0.25
        key = config.key("optimization.lr")
        config.notes.append(f"{key} is not set, so this is fairseq's default of 0.25.")
    for key, value in options.items():
        if key in ("lr", "phase_ratio") and isinstance(value, str):  # "1e-3,1e-4" or "(.1,.4,.5)"
            options[key] = read_tree(f"[{value.strip().strip('()[]')}]")
        elif key in ("epoch2lr", "update2lr") and isinstance(value, Mapping):
            options[key] = str(value)
    if name == "reduce_lr_on_plateau":
        options.setdefault(_MAXIMIZE, config.get(f"checkpoint.{_MAXIMIZE}", False))
    return options


def _chosen_by_defaults(config: Config) -> Any:
    """Find an entry like `- override lr_scheduler: cosine` in Hydra's list of defaults."""
    defaults = config.peek("defaults")
    for entry in defaults if isinstance(defaults, list) else ():
        for key, name in entry.items() if isinstance(entry, Mapping) else ():
            if key.removeprefix("override ").lstrip("/") == "lr_scheduler":
                return name
    return None


TRAINER = kit.Trainer(
    "fairseq",
    _read,
    checked_against="fairseq 0.12.2",
    ignores=r"reset_lr_scheduler|^optimizer\.groups\.|^optimization\.lr$",
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(
        _is_command,
        keys={**_FLAGS, "optimization.lr": ("lr", "learning_rate")},
        aliases={"fa": "force_anneal"},
        switches=("shrink_min", _MAXIMIZE),
    ),
    refines=("transformers",),
)
