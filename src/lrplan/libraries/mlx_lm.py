"""The configs of mlx-lm's `lora`, which name a scheduler of MLX and list its arguments."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

_FORMULAS = {
    "cosine_decay": (3, "{2} + ({0} - {2}) * (0.5 + 0.5 * cos({pi} * min({n}, {1}) / {1}))"),
    "linear_schedule": (3, "{0} + ({1} - {0}) * min({n}, {2}) / {2}"),
    "exponential_decay": (2, "{0} * {1} ** {n}"),
    "step_decay": (3, "{0} * {1} ** ({n} // {2})"),
}
"""Each scheduler's number of arguments, and its value after `n` steps."""


def _matches(keys: Mapping[str, Any]) -> bool:
    own = ("lora_parameters", "fine_tune_type", "adapter_path", "steps_per_eval")
    return "iters" in keys and any(key in keys for key in own)


def _is_command(flags: Flags) -> bool:
    may_train = "train" in flags or ("test" not in flags and bool(flags.configs))
    return may_train and "mlx_lm.lora" in flags.launch.replace("_lm lora", "_lm.lora")


def _read(config: Config) -> kit.Schedule:
    batches = kit.count("iters", kit.read_or_default(config, "iters", 1000))
    accumulation = kit.count("grad_accumulation_steps", config.get("grad_accumulation_steps", 1))
    total = max(batches // accumulation, 1)
    switch = "optimizer_config.adafactor.relative_step"
    is_adafactor = str(config.get("optimizer", "adam")).lower() == "adafactor"
    if is_adafactor and kit.boolean(switch, config.get(switch, True)):
        lead = "MLX's Adafactor sets its own rate. For the curve that it then ignores, pass"
        raise kit.ask_to_set(lead, switch, "false", key="optimizer")
    if config.peek("lr_schedule") is None:
        return kit.constant(kit.read_or_default(config, "learning_rate", 1e-5)).over(total)
    name = kit.read_choice(config, "lr_schedule.name", _FORMULAS)
    given = kit.list_of(kit.rate)("arguments", config.get("lr_schedule.arguments"))
    arguments = (*given, 0.0) if name == "cosine_decay" and len(given) == 2 else given
    count, formula = _FORMULAS[name]
    if len(arguments) != count:
        raise kit.bad_value("arguments", list(given), f"are not the {count} that {name} takes.")
    warmup = kit.count("warmup", config.get("lr_schedule.warmup", 0), least=0)
    if accumulation > 1:
        config.notes.append(
            f"lr_schedule counts updates. With grad_accumulation_steps={accumulation}, "
            f"{batches:,} iters make {total:,} of them."
        )
    clock = f"(step - {warmup + 1})" if warmup else "step"
    text = formula.format(*arguments, pi=math.pi, n=clock)
    if warmup:
        start = kit.rate("warmup_init", config.get("lr_schedule.warmup_init", 0))
        text = f"{start} + {arguments[0] - start} * step / {warmup} if step <= {warmup} else {text}"
    return kit.dialect("python.formula", rate=text).over(total)


TRAINER = kit.Trainer(
    "mlx-lm",
    _read,
    checked_against="mlx-lm 0.32.2",
    ignores="^learning_rate$",
    matches=_matches,
    command=kit.CommandLine(_is_command),
    refines=("transformers",),
)
