"""A trial: one run of a sweep, with its rate, its loss, its size and its other settings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.core import brief, round_digits
from lrplan.logs import Log, as_number, as_rate, plain_words, quote_names, role_of


class Scale(NamedTuple):
    """What is known of a run's size. The batch size counts sequences."""

    params: float | None = None
    tokens: float | None = None
    batch_size: float | None = None
    seq_len: float | None = None
    steps: float | None = None


@dataclass(eq=False)
class Trial:
    """One run. A `loss` that is not finite has diverged. With a `log`, it may be unfinished."""

    name: str
    lr: float
    loss: float
    scale: Scale = field(default_factory=Scale)
    settings: dict[str, Any] = field(default_factory=dict)
    log: Log | None = None
    losses: tuple[Any, Any] | None = None
    """The steps at which the log has a loss, and those losses."""
    path: Path | None = None
    status: str = "finished"
    """One of "finished", "diverged", "running", "can stop" and "left out"."""
    noise: float = 0
    """The deviation of its loss, as a share, if that is large."""
    averaged: float = 0.03
    """The share of the log's rows that make up a loss."""
    stated: Mapping[str, Any] = field(default_factory=dict)
    """Everything that its row, name and configs state."""
    tokens_per_step: float | None = None
    """The tokens in a mean update, if its log counts them."""

    def loss_at(self, step: int) -> float:
        """Average the log's rows that end at a step."""
        assert self.losses
        steps, losses = self.losses
        count = max(int(steps.searchsorted(step, "right")), 1)
        return float(losses[count - max(int(self.averaged * count), 1) : count].mean())


_SCALE_NAMES = {
    "params": r"(?:(?:n|num|non embedding|model) )*(?:params|parameters)|model size",
    "tokens": r"(?:(?:n|num|total|train|training|input) )*tokens(?: seen)?",
    "batch_size": r"(?:(?:global|total|train|effective) )*(?:batch(?: size)?|bs)",
    "seq_len": r"(?:max )?(?:seq|sequence|context|ctx) ?len(?:gth)?|block size",
}
_NO_SETTING = re.compile(
    r"\b(?:seed|id|name|notes?|tags?|user|host(?:name)?|sweep|project|url|path|dir|file|date|"
    r"(?:run|wall)?time|timestamp|duration|created|updated|started|ended|state|status|loss|ppl|"
    r"perplexity|acc|accuracy|score|f 1|bleu|second|flos|flops|throughput|mfu|memory|port|"
    r"(?:local|global|node|process) rank|trial|unnamed|wandb|eval|val|grad norm)\b"
)
_NAMES_A_MODEL = re.compile(
    r"\b(?:model|config|optim(?:izer)?|scheduler|data(?:set)?|pretrained)\b"
)
_SETTING = re.compile(
    r"\b(?:decay|wd|warm ?up|optim(?:izer)?|opt|betas?|eps|epsilon|momentum|dropout|sched\w*|model|"
    r"group|clip|mup|batch|accum\w*|width|depth|layers?|heads?|hidden|dim|arch|lora|epochs|"
    r"data(?:set)?)\b"
)


@lru_cache(maxsize=4096)
def scale_named(name: str) -> str | None:
    """Return the field of `Scale` that a column or key holds, if any."""
    words = plain_words(name)
    if role_of(words) in ("step", "total") and words != "batch":
        return "steps"
    return next((key for key, names in _SCALE_NAMES.items() if re.fullmatch(names, words)), None)


@lru_cache(maxsize=4096)
def may_be_setting(name: str) -> bool:
    """Return whether a name could be a setting's, unlike that of a label, a seed or a result."""
    words = plain_words(name)
    is_label = _NO_SETTING.search(words) and not _NAMES_A_MODEL.search(words)
    is_logged = role_of(words) and "epochs" not in words
    return bool(words) and not (is_label or "seed" in words or is_logged or scale_named(name))


def is_surely_setting(name: str) -> bool:
    """Return whether a name has a word that only settings have."""
    return bool(_SETTING.search(plain_words(name)))


def scale_of(values: Mapping[str, Any]) -> Scale:
    """Pick a run's size out of its columns or keys. NaN is unknown."""
    known: dict[str, float] = {}
    for name, value in values.items():
        if (key := scale_named(name)) and (number := as_number(value)) and 0 < number < 1e30:
            known.setdefault(key, number)
    return Scale(**known)


def independent_rates(
    runs: Sequence[Mapping[str, Any]], swept: str, names: Sequence[str]
) -> list[str]:
    """Return the other rates that differ between runs with one swept rate. They are settings."""
    found = []
    for name in names:
        rates = ((as_rate(run.get(swept)), as_rate(run.get(name))) for run in runs)
        pairs = {(round_digits(a, 3), round_digits(b, 3)) for a, b in rates if a and b}
        if len(pairs) > len(dict(pairs)):
            found.append(name)
    return found


def note_on_rates(swept: str, names: Sequence[str]) -> list[str]:
    """Return a note that says which rate the advice is for, if the runs have others."""
    if not (others := [name for name in names if name != swept]):
        return []
    return [
        f"The advice is for {brief(swept)}, the rate that was swept, and not for "
        f"{quote_names(others, 4)}."
    ]
