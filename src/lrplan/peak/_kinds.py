"""Reading the kind of run (pre-training, fine-tuning or muP) from the runs' own settings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lrplan.core import Argument, ScheduleError, brief
from lrplan.logs import as_setting, plain_words
from lrplan.peak._scaling import Kind
from lrplan.peak._trials import Trial

_MUP = re.compile(r"\b(?:mup|mu p|base (?:width|shapes?))\b")
_ADAPTER = re.compile(r"\b(?:q?lo ?ra|peft)\b")
_PRETRAINED = re.compile(r"(?:.* )?name or path|base model|pretrained(?: model| path| name)*")
_METHOD = re.compile(r"parametri[sz]ation|parameteri[sz]ation|adapter|method|finetuning type")
"""Settings whose value names the method, as in `parametrization: mup`."""
_SWITCH = re.compile(r"(?:use |enable )?(?:mup|mu p|lora|peft)(?: enabled?)?")
_CLEAREST = re.compile(r"\b(?:r|rank|type|width)\b")
"""The settings that a note names first, such as `lora_rank`, `peft_type` and `base_width`."""
_OFF = (None, 0, "false", "no", "off", "none", "null", "{}", "[]")


def kind_of_runs(trials: Sequence[Trial], notes: list[str]) -> Kind:
    """Return the kind that the runs' settings show, or else "pretraining"."""
    shown: dict[Kind, str] = {}
    for trial in trials:
        if found := _shown_kind(trial.stated):
            shown.setdefault(*found)
    if len(shown) > 1:
        raise ScheduleError(
            f"Some runs have {brief(shown['mup'])}, as under muP, and others have "
            f"{brief(shown['finetuning'])}, as in fine-tuning. Choose the kind with ",
            Argument("kind"),
            ".",
        )
    for kind, key in shown.items():
        notes.append(f"The kind of run was read from the setting {brief(key)}.")
        return kind
    return "pretraining"


def _shown_kind(stated: Mapping[str, Any]) -> tuple[Kind, str] | None:
    """Return the kind that one run's settings show, and the setting that shows it."""
    if key := _in_use(_MUP, stated):
        return "mup", key
    if key := _in_use(_ADAPTER, stated):
        return "finetuning", key
    for key, value in stated.items():
        if _PRETRAINED.fullmatch(plain_words(key)) and _is_on(value):
            return "finetuning", key
    return None


def _in_use(method: re.Pattern[str], stated: Mapping[str, Any]) -> str | None:
    """Return a setting of this method, unless a switch such as `use_mup: false` turns it off."""
    own = {key: value for key, value in stated.items() if method.search(plain_words(key))}
    if any(_SWITCH.fullmatch(plain_words(key)) and not _is_on(own[key]) for key in own):
        return None
    if used := [key for key, value in own.items() if _is_on(value)]:
        return next((key for key in used if _CLEAREST.search(plain_words(key))), used[0])
    for key, value in stated.items():
        if _METHOD.fullmatch(plain_words(key)) and method.search(str(value).lower()):
            return key
    return None


def _is_on(value: Any) -> bool:
    setting = as_setting(value)
    return (setting.lower() if isinstance(setting, str) else setting) not in _OFF
