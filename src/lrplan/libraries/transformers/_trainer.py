"""The arguments of the Trainer and of the scripts that follow it, in a file or as flags."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lrplan.configs import REQUIRED, Config, Flags, compose, read_tree, report_misspelt
from lrplan.libraries import kit

if TYPE_CHECKING:
    from lrplan.configs import Script

_OPTIONS = (
    "learning_rate",
    "lr_scheduler_type",
    "lr_scheduler_kwargs",
    "warmup_steps",
    "warmup_ratio",
    "num_train_epochs",
    "max_steps",
)
_FOREIGN = {
    ("learning_rate",): ("lr", "max_lr"),
    ("lr_scheduler_type",): ("scheduler", "scheduler_type", "lr_schedule", "scheduler_name"),
    ("warmup_steps", "warmup_ratio"): ("warmup", "warmup_proportion", "warmup_epochs"),
    ("num_train_epochs", "max_steps"): ("epochs", "num_epochs", "max_epochs"),
}
"""Other scripts' names for each argument. If one is set, the Trainer's default may not apply."""
_WITHOUT_WARMUP = {
    "constant": "Use constant_with_warmup.",
    "reduce_lr_on_plateau": "Remove it, or use another scheduler.",
    "greedy": "Remove it, or use another scheduler.",
}
_RATIO_BY_VERSION = (
    "transformers 5.27 refuses warmup_ratio. There, give the same share as warmup_steps.",
    "This is as in transformers 4, where warmup_steps wins unless it is 0. In transformers 5.2 any "
    "warmup_ratio replaces it, even 0, and 5.27 refuses warmup_ratio.",
)
_TRL_KEYS = ("num_generations", "max_completion_length", "loss_type", "use_peft")
"""Keys of TRL's trainers, each of which has a default rate of its own."""
_OWN_SCALE = re.compile(r"(?i)prodigy|adadelta|dadapt|dog|mecha")
"""The optimizers that find their own step size, and take a rate of about 1."""


def _are_arguments(keys: Mapping[str, Any]) -> bool:
    marks = ("num_train_epochs", "per_device_train_batch_size", "max_train_steps")
    if isinstance(keys.get("learning_rate"), dict) and "lr_scheduler_type" in keys:
        return False  # A table of texts or a sweep, about the arguments.
    if "learning_rate" in keys and any(key in keys for key in marks):
        return True
    if "learning_rate" in keys and "max_steps" in keys and "gradient_accumulation_steps" in keys:
        return "output_dir" in keys
    return "lr_scheduler_type" in keys or all(key in keys for key in marks[:2])


def _matches(tree: Mapping[str, Any]) -> bool:
    return {"learning_rate", "warmup_steps", "max_steps"} <= tree.keys() or bool(_prefixes(tree))


def _is_command(flags: Flags) -> bool:
    """Detect the Trainer's flags. A pasted command may be partial, so fewer keys suffice."""
    marks = ("warmup_ratio", "do_train", "model_name_or_path", "lr_warmup_steps")
    return _matches(flags) or ("learning_rate" in flags and any(key in flags for key in marks))


def _prefixes(tree: Mapping[str, Any]) -> list[str]:
    """Find the shallowest sections that hold the Trainer's arguments."""
    found = [prefix for prefix, section in kit.sections(tree) if _are_arguments(section)]
    return [prefix for prefix in found if prefix.count(".") == found[0].count(".")]


def _in_script(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    classes = r"((transformers|unsloth|sentence_transformers|optimum)\.[\w.]*)\w*TrainingArguments"
    return kit.arguments_in(script, classes)


def _read(config: Config) -> kit.SchedulerCall:
    compose(config)
    is_at_top = config.prefix or config.peek("learning_rate")
    prefixes = [config.prefix] if is_at_top else _prefixes(config.tree)
    if len(prefixes) > 1:
        prefixes = [config.select([prefix[:-1] for prefix in prefixes], "sets of arguments") + "."]
    config.prefix = "".join(prefixes)
    report_misspelt(config, _OPTIONS, reworded=True)
    _refuse_foreign(config)
    name = _name(config)
    lr = _rate(config)
    kwargs = _kwargs(config, name)
    length = _length(config)
    options = {"lr": lr, **_warmup(config, name), **kwargs}
    call = kit.SchedulerCall("transformers", name, options, length, config.key("lr_scheduler_type"))
    if config.expand("deepspeed"):
        config.used.add(config.key("deepspeed"))
        if config.peek("deepspeed.scheduler"):
            call.replaced_by = lambda call: _deepspeeds_scheduler(config, call)
    elif str(config.peek("deepspeed")).endswith((".json", "unknown")):
        _account_for_missing_deepspeed(config)
    _review(config, call)
    return call


def _account_for_missing_deepspeed(config: Config) -> None:
    """Refuse to draw the default shape, because the missing file may hold the job's scheduler."""
    cause = "The deepspeed config is not found. If it has a scheduler, that replaces"
    if config.peek("lr_scheduler_type"):
        config.notes.append(f"{cause} this one.")
        return
    key = config.key("deepspeed")
    raise kit.UnreadableError(
        f"{cause} the trainer's default. Pass its path with ",
        kit.override(key),
        ". If it has no scheduler, pass ",
        kit.override(key, "None"),
        ".",
    )


def _rate(config: Config) -> float:
    key = config.key("learning_rate")
    is_default_a_guess = config.gaps or any(map(config.peek, _TRL_KEYS))
    lr = kit.rate(key, config.get("learning_rate", REQUIRED if is_default_a_guess else 5e-5))
    if config.peek("learning_rate") is None:
        name = key.removeprefix(config.prefix)
        shown = kit.format_number(lr)
        config.notes.append(f"{name} is not set, so this is the trainer's default of {shown}.")
    if kit.boolean("scale_lr", config.get("scale_lr", False)):  # As Diffusers' scripts have it.
        why = "scale_lr multiplies the rate by the global batch size."
        return lr * kit.required_batch_size(config, why, "scale_lr")
    return lr


def _review(config: Config, call: kit.SchedulerCall) -> None:
    """Report the values that the Trainer accepts, and that are unlikely to be meant."""
    optimizer = str(config.peek(kit.first_set(config, "optim", "optimizer", "optimizer_type")))
    if call.options["lr"] > 1 and not _OWN_SCALE.search(optimizer):
        message = f"A rate of {call.options['lr']:g} is far too high. Is a minus sign missing?"
        config.report("suspect-value", "learning_rate", message)
    if "schedule_free" in optimizer and call.name not in ("constant", "constant_with_warmup"):
        message = f"{optimizer} is meant to run without a decay. Use the scheduler constant."
        config.report("suspect-value", "lr_scheduler_type", message)
    evaluation = kit.first_set(config, "eval_strategy", "evaluation_strategy")
    if call.name in ("reduce_lr_on_plateau", "greedy") and config.peek(evaluation) in ("no", False):
        message = f"The Trainer refuses {call.name} without evaluations. Set {evaluation} to steps."
        config.report("refused", evaluation, message)
    if str(config.peek("warmup_steps")) == "1.0":
        message = "1.0 is one step, while 0.99 is 99% of the run. Write 1 if one step is meant."
        config.report("suspect-value", "warmup_steps", message)


def _deepspeeds_scheduler(config: Config, call: kit.SchedulerCall) -> kit.Schedule:
    """Build the scheduler of the deepspeed config, whose "auto" values the Trainer fills."""
    config.notes.append(f"The deepspeed config's scheduler replaces {call.name}.")
    known = {"lr": call.options["lr"], "warmup_max_lr": call.options["lr"]}
    warmup, share = (call.options.get(key, 0) for key in ("num_warmup_steps", "warmup_ratio"))
    if share or config.peek("deepspeed.scheduler.params.total_num_steps") == "auto":
        why = "The deepspeed config's scheduler is counted from the run's steps."
        planned = call.options.get("num_training_steps", call.length)
        known["total_num_steps"] = total = kit.required_steps(config, planned, why)
        warmup = warmup or math.ceil(share * total)
    outer = config.prefix
    known["warmup_num_steps"] = max(1, warmup)
    config.prefix = f"{outer}deepspeed."
    config.spellings = {}
    config.defaults = {f"auto.{key}": value for key, value in known.items()}
    schedule = kit.trainer_of("deepspeed").schedule(config)
    config.prefix = outer
    return schedule


def _refuse_foreign(config: Config) -> None:
    for ours, theirs in _FOREIGN.items():
        own, other = (config.key(kit.first_set(config, *keys)) for keys in (ours, theirs))
        if (
            config.peek(own) is None
            and config.peek(other)
            and config.defaults.keys().isdisjoint(ours)
        ):
            raise kit.UnreadableError(
                f"{other} is not one of the Trainer's arguments, and {own} is not set. Pass ",
                kit.override(own),
                ".",
                key=other,
            )


def _name(config: Config) -> str:
    """Read the scheduler's name, which a dump may write as SchedulerType.COSINE."""
    key = config.key("lr_scheduler_type")
    name = config.get("lr_scheduler_type", "linear")
    if config.peek("lr_scheduler_type") in (None, ""):
        name = name or config.default("lr_scheduler_type", "linear")
        config.notes.append(f"{key} is not set, so this is the default, {name}.")
    if match := re.fullmatch(r"<?(?:[\w.]+\.)?SchedulerType\.(\w+).*", str(name)):
        name = match[1].lower().replace("reduce_on", "reduce_lr_on")
    return str(name)[:100]


def _warmup(config: Config, name: str) -> dict[str, Any]:
    """Read the warm-up. `warmup_steps` wins over `warmup_ratio`, and is a ratio if below 1."""
    steps = config.key("warmup_steps")
    ratio = config.key("warmup_ratio")
    written = [key for key in (steps, ratio) if config.peek(key) is not None]
    if not written and name in _WITHOUT_WARMUP:
        return {}
    keeps_a_ratio = config.defaults.keys() & {"lr_scheduler_type", "warmup_ratio"}
    if ratio in written and not keeps_a_ratio:
        config.notes.append(_RATIO_BY_VERSION[len(written) - 1])
    values = {key: kit.rate(key, config.get(key, 0)) for key in written or (steps, ratio)}
    if not (used := [key for key, value in values.items() if value]):
        return {}
    key = used[0]
    value = values[key]
    if name in _WITHOUT_WARMUP:
        message = f"{key} has no effect with the scheduler {name}. {_WITHOUT_WARMUP[name]}"
        config.report("warmup-ignored", key, message)
        return {}
    if len(used) > 1 and "warmup_ratio" not in config.defaults:
        config.report("no-effect", ratio, f"{ratio} has no effect beside {steps}. Remove one.")
    if key == ratio and value > 1:
        raise kit.ScheduleError(f"{ratio}={value:g} is above 1. Use {steps} for steps.", key=ratio)
    if key == ratio or value < 1:
        return {"warmup_ratio": value}
    return {"num_warmup_steps": int(value)}


def _kwargs(config: Config, name: str) -> dict[str, Any]:
    """Read the scheduler's own options: a mapping, or one written as JSON text."""
    key = config.key("lr_scheduler_kwargs")
    written = (
        config.section(key) if isinstance(config.peek(key), Mapping) else config.get(key, None)
    )
    try:
        kwargs = (read_tree(written) if isinstance(written, str) else written) or {}
    except kit.ScheduleError as error:
        raise kit.bad_value(key, written, "cannot be read. ", *error.parts) from None
    if not isinstance(kwargs, Mapping):
        raise kit.bad_value(key, written, 'is no mapping like {"min_lr": 1e-6}.')
    if kwargs and name in ("constant", "constant_with_warmup"):
        message = f"{key} has no effect with the scheduler {name}. Remove it."
        config.report("no-effect", key, message)
        return {}
    options = {option: value for option, value in kwargs.items() if value is not None}
    if clash := options.keys() & {"lr", "num_warmup_steps", "num_training_steps", "warmup_ratio"}:
        option = min(clash)
        raise kit.ScheduleError(
            f"{option} is not allowed in lr_scheduler_kwargs. Remove it.", key=option
        )
    if name == "cosine_with_restarts" and "num_cycles" not in options:
        options |= _cycles(config)
    return options


def _cycles(config: Config) -> dict[str, Any]:
    """Read `num_cycles` if the trainer has its own key for it, and report a lack of restarts."""
    key = config.key("num_cycles")
    has_own_key = "num_cycles" in config.spellings
    cycles = config.get(key, None) if has_own_key else None
    if str(cycles or 1) == "1":
        fix = f"Set {key}" if has_own_key else "Add num_cycles to lr_scheduler_kwargs"
        message = f"With one cycle, cosine_with_restarts never restarts. {fix}, or use cosine."
        config.report("no-effect", "lr_scheduler_type", message)
    return {"num_cycles": cycles} if cycles else {}


def _length(config: Config) -> kit.RunLength:
    """Read the run's length. Steps win over epochs, unless they are 0 or less."""
    if (steps := kit.real(config.key("max_steps"), config.get("max_steps", -1))) > 0:
        return int(steps)
    if config.default("num_train_epochs") is REQUIRED and config.peek("num_train_epochs") is None:
        return config.facts.length or config.get("num_train_epochs")
    _refuse_repeated_samples(config)
    return kit.read_epochs(config, "num_train_epochs", 3)


def _refuse_repeated_samples(config: Config) -> None:
    """Refuse to count an epoch from the data's size if each sample is used more than once in it."""
    facts = config.facts
    if not facts.dataset_size:
        return
    if facts.steps_per_epoch and not (
        isinstance(facts.batch_size, int)
        and abs(facts.steps_per_epoch - facts.dataset_size / facts.batch_size) < 1
    ):
        return  # The user has counted the steps.
    options = ("num_generations", "num_iterations")
    if keys := [config.key(name) for name in options if kit.count(name, config.get(name, 1)) > 1]:
        raise kit.UnreadableError(
            f"With {' and '.join(keys)}, the steps of an epoch do not follow from the size of the "
            "data. Pass ",
            kit.Argument("steps_per_epoch"),
            ".",
            key=keys[0],
        )


def _abbreviations() -> dict[str, str]:
    """List the short forms that argparse completes, and that could be no other program's flags."""
    return {
        option[:end]: option
        for option in _OPTIONS
        for end in range(max(6, option.rindex("_") + 2), len(option))
    }


TRAINER = kit.Trainer(
    "hf-args",
    _read,
    checked_against="transformers 5.27.1",
    keys={
        "lr_scheduler_type": ("lr_scheduler_type", "lr_scheduler"),
        "warmup_steps": ("warmup_steps", "num_warmup_steps", "lr_warmup_steps"),
        "max_steps": ("max_steps", "max_train_steps"),
    },
    ignores=r"^deepspeed\.|(^|\.)(hf_deepspeed|num_iterations$|num_train_epochs$)",
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(_is_command, aliases=_abbreviations()),
    script=_in_script,
    refines=("hydra",),
)
