"""Deciding from a column's name whether it holds the step, the rate or the loss."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

Role = Literal["step", "epoch", "rate", "loss", "total", "skipped"]
"""What a column holds. "total" is the run's planned length, and "skipped" counts updates."""

COUNTERS: frozenset[Role] = frozenset({"step", "epoch"})
ROW = "row"
"""`step=ROW` numbers the rows in their order, unless a column has this name."""
LONGEST_NAME = 300
EVALUATION = re.compile(r"(?<![a-z])(?:val|valid|validation|eval|evaluation|test|dev)(?![a-z])")
SPLIT_COLUMNS = frozenset({"mode", "split", "phase", "stage"})
"""Columns that say whether a row is from training or from evaluation."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LR_SPELLINGS = re.compile(r"\b(?:learn(?:ing)? ?rates?|l rate|lrate|lrs)\b")
_FILLER_WORDS = re.compile(
    r"\b(?:train|training|trainer|tr|current|cur|last|optim|optimizer|opt|metrics?|charts|"
    r"scalars?|stats|progress|value|num|number|no|n|idx|index)\b"
)
_STEP_NAMES = (
    r"global (?:step|iter|iteration)s?|updates|(?:completed|update) steps?",
    r"step",
    r"iter|iteration|itr",
    r"steps|iters|iterations|update|it",
    r"batch",
)
"""In order of preference."""
_TOTAL = re.compile(r"(?:total|max)(?: optimization)? (?:step|iter|iteration|update)s?")
_SKIPPED = re.compile(r"(?:of )?skipped(?: (?:step|iter|iteration|update)s)?")
_LIGHTNING_GROUP = re.compile(r"lr-[^/]+/(?!.*-(?:momentum|weight_decay)$)")
"""The user names the group, and often after its weight decay."""
_NOT_A_RATE = re.compile(
    r"\b(?:momentum|weight decay|vs|loss|norm|scale|mult|factor|ratio|steps)\b"
)
_RATE_SETTING = re.compile(
    r"\b(?:min|max|base|init|initial|peak|start|end|final|warmup|decay|decoupled)\b"
)
_NOT_A_LOSS = re.compile(r"\b(?:scale|scaler|scaling|weight|vs|best|min|max|std)\b")
_TOTAL_LOSS = re.compile(r"(?:(?:total|lm|batch|step|iter|avg|mean|reduced|loss) )*loss(?: step)?")


class RankedRole(NamedTuple):
    """A column's role. Among the columns of one role, that with the lowest rank is preferred."""

    role: Role
    rank: int = 0


@lru_cache(maxsize=4096)
def as_words(name: str) -> str:
    """Spell a name as lower-case words, with every form of "learning rate" as "lr"."""
    return _LR_SPELLINGS.sub("lr", " ".join(_WORD.findall(name[:LONGEST_NAME])).lower())


@lru_cache(maxsize=4096)
def classify(name: str) -> RankedRole | None:
    """Return the role that a name suggests, with its rank among the names of that role."""
    words = _FILLER_WORDS.sub("", as_words(name)).split()
    phrase = " ".join(words)
    if name == "_step":  # W&B counts calls of `log` here.
        return RankedRole("step", 3)
    if _LIGHTNING_GROUP.match(name):
        return RankedRole("rate", 1)
    counter, _, out_of = name.rpartition("/")
    if counter and len(name) < LONGEST_NAME and role_of(out_of) == "total":
        return classify(counter) if role_of(counter) == "step" else RankedRole("total")
    for rank, pattern in enumerate(_STEP_NAMES):
        if re.fullmatch(pattern, phrase):
            return RankedRole("step", rank)
    if phrase in ("epoch", "ep", "epochs"):
        return RankedRole("epoch", phrase != "epoch")
    if _TOTAL.fullmatch(phrase):
        return RankedRole("total")
    if _SKIPPED.fullmatch(phrase):
        return RankedRole("skipped")
    if name == "trl":  # llm.c's training loss
        return RankedRole("loss")
    return _as_rate_or_loss(words)


def _as_rate_or_loss(words: list[str]) -> RankedRole | None:
    phrase = " ".join(words)
    if "lr" in words and not _NOT_A_RATE.search(phrase):
        plain = set(words) <= {"lr", "step"}
        return RankedRole("rate", 0 if plain else 2 if _RATE_SETTING.search(phrase) else 1)
    if "loss" in words and not _NOT_A_LOSS.search(phrase) and not EVALUATION.search(phrase):
        is_total = _TOTAL_LOSS.fullmatch(phrase)
        return RankedRole("loss", 0 if is_total else 1 if len(words) < 3 else 2)
    return None


def role_of(name: str) -> Role | None:
    """Return the role that a name suggests."""
    found = classify(name)
    return found.role if found else None


def is_validation_loss(name: str) -> bool:
    """Detect a name such as "eval_loss" or "loss/val", but not that of one term of the loss."""
    rest, found = EVALUATION.subn("", as_words(name))
    return bool(found) and rest.split() in (["loss"], ["loss", "epoch"]) and "test" not in name


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user named. The others are found by `role_of`."""

    step: str | None = None
    rate: str | None = None
    loss: str | None = None

    def given(self) -> list[str]:
        """Return the names, in lower case."""
        return [name.strip().lower() for name in (self.step, self.rate, self.loss) if name]

    def role(self, name: str) -> Role | None:
        """Return the role of a column, or None if it need not be read."""
        roles: dict[Role, str | None] = {"step": self.step, "rate": self.rate, "loss": self.loss}
        for role, given in roles.items():
            if given is not None and given.strip().lower() == name.lower():
                return role
        return role_of(name)
