"""TRL, whose trainers take the Trainer's arguments and have their own default rates."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from lrplan.configs import REQUIRED, Config, Flags
from lrplan.libraries import kit

_RATES = {
    "sft": 2e-5,
    "gkd": 2e-5,
    "reward": 1e-4,
    "gold": 1e-7,
    **dict.fromkeys(("dpo", "grpo", "kto", "rloo", "gmpo", "orpo", "cpo", "distillation"), 1e-6),
}
_GENERATIONS = {"grpo": 8, "gmpo": 8, "rloo": 2}
"""How many completions each prompt gets by default."""
_COMMAND = re.compile(r"\btrl(?: |[./]scripts[./])(\w+)")
_CLASS = r"(?:trl|unsloth)\.(?:[\w.]+\.)?(?!Model|Script|Dataset|Lora|Merge|PPO|DDPO)(\w+)Config"


def _is_command(flags: Flags) -> bool:
    match = _COMMAND.search(flags.launch)
    return bool(match and match[1] in _RATES)


def _defaults(config: Config) -> dict[str, Any]:
    by_class = re.fullmatch(_CLASS, str(config.peek("_target_")))
    method = by_class or _COMMAND.search(config.launch)
    name = method[1].lower() if method else ""
    own = {"lr_scheduler_type": "constant"} if name == "asyncgrpo" else {}
    rate = _RATES.get(name.removeprefix("async"), REQUIRED)
    return {"learning_rate": rate, "num_generations": _GENERATIONS.get(name, 1), **own}


TRAINER = kit.Trainer(
    "trl",
    checked_against="TRL 1.21.0",
    like="transformers",
    defaults=_defaults,
    command=kit.CommandLine(_is_command),
    script=partial(kit.arguments_in, classes=_CLASS),
)
