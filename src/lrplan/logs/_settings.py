"""The settings that a run states: in its name, its configs, a tracker or a row of a table."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from lrplan.configs import read_document, read_text
from lrplan.core import Argument, ScheduleError, as_fraction, round_digits
from lrplan.logs._columns import quote_names
from lrplan.logs._names import as_words
from lrplan.logs._run_folder import model_card_arguments, tracked_arguments

_TRACKER_PREFIX = re.compile(r"^(?:config|params?|metrics?|summary|hparams?|args) (?=.)")
_NOT_THE_PEAK = re.compile(
    r"\b(?:min|final|end|last|start|warmup|decay|sched\w*|type|steps|ratio|mult|factor|scale)\b"
)
_NAMED_VALUE = re.compile(
    r"(?<![A-Za-z])([A-Za-z]+(?:[_.][A-Za-z]+)*)[=_]?(\d+\.?\d*(?:e-?\d+|[kMBT](?![a-z]))?)"
)
_NAMED_WORD = re.compile(r"(?<![A-Za-z])([A-Za-z]+(?:[_.][A-Za-z]+)*)=([A-Za-z][A-Za-z\d]*)")
_NAMES_A_METHOD = re.compile(r"(?:opt|optim|optimizer|(?:lr )?sched(?:uler?)?)(?: name| type)?")
_MODEL_CONFIGS = ("config.json", "hparams.yaml", "adapter_config.json")
_NEEDS_ITS_SECTION = ("name", "type", "_target_", "enabled", "r", "rank", "lr", "learning_rate")
"""Keys that say too little alone, unlike `optimizer.name` and `muon.lr`."""
_IN_OTHER_FILES = (
    ("trainer_state.json", "per_device_train_batch_size", r'"train_batch_size":\s*(\d+)'),
    ("README.md", "base_model", r"(?m)^base_model: *(\S+)"),
)
"""A file that is no config, a setting that it holds, and a pattern that finds its value."""


@lru_cache(maxsize=4096)
def plain_words(name: str) -> str:
    """Spell a column's name as words, without the prefix that a tracker gives it."""
    return _TRACKER_PREFIX.sub("", as_words(name))


def names_a_peak(name: str) -> bool:
    """Return whether a setting is a peak rate, as `adam_lr` is and `min_lr` is not."""
    words = plain_words(name)
    return "lr" in words.split() and not _NOT_THE_PEAK.search(words)


def as_number(value: Any) -> float | None:
    """Read a number, which may have a suffix as in "124M". Return None for anything else."""
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = as_fraction(value) if isinstance(value, str) else None
        return None if number is None or abs(number) > 1e300 else float(number)


def as_rate(value: Any) -> float | None:
    """Read a number that could be a learning rate. Return None for anything else."""
    number = as_number(value)
    return number if number and 1e-30 < number < 1e12 else None


def as_setting(value: Any) -> float | str | None:
    """Make equal settings compare equal, however they were written."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = sorted(value)  # PEFT saves its target modules from a set.
    if (number := as_number(value)) is None:
        return None if value is None else str(value).strip() or None
    return None if math.isnan(number) else number


def flattened(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested values under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def swept_rates(runs: Sequence[Mapping[str, Any]], names: Iterable[str]) -> list[str]:
    """Return those of the named rates that take the most different values over the runs."""
    counts = {}
    for name in names:
        rates = filter(None, (as_rate(run.get(name)) for run in runs))
        counts[name] = len({round_digits(rate, 2) for rate in rates})
    return [name for name, count in counts.items() if count == max(counts.values())]


def one_swept_rate(runs: Sequence[Mapping[str, Any]], names: Sequence[str]) -> str:
    """Return the first of these rates if the others are in proportion to it, or else refuse."""
    first, *others = names
    for other in others:
        pairs = ((as_rate(run.get(first)), as_rate(run.get(other))) for run in runs)
        ratios = [ours / theirs for ours, theirs in pairs if ours and theirs]
        if ratios and max(ratios) > 1.05 * min(ratios):
            problem = f"The runs sweep several rates: {quote_names(names)}. Name one with "
            raise ScheduleError(problem, Argument("rate"), ".")
    return first


def settings_in_path(path: Path) -> dict[str, str]:
    """Read the settings in the names of a log and of the two folders above it."""
    parts = path.parts[-2:] if path.is_dir() else (*path.parent.parts[-2:], path.stem)
    return settings_in_names(*parts)


def settings_in_names(*parts: str) -> dict[str, str]:
    """Read pairs such as "lr=1e-3,wd=0.1"."""
    pairs = (pair for part in parts for pair in _NAMED_VALUE.findall(part))
    return dict(pairs) | dict(pair for part in parts for pair in _NAMED_WORD.findall(part))


def settings_in_folder(folder: Path, configs: Iterable[str]) -> dict[str, Any]:
    """Read the settings that a tracker or a model card recorded, and the configs with these names.

    A file that cannot be read is passed over, since the log alone is enough to compare a run.
    """
    values = _recorded_settings(folder)
    for each in (*sorted(folder.glob("checkpoint-*"))[:1], folder):
        for name in (*configs, *_MODEL_CONFIGS):
            values |= _config_values(each / name)
        for name, key, pattern in _IN_OTHER_FILES:
            with suppress(ScheduleError, OSError):
                if found := re.search(pattern, read_text(each / name)):
                    values[key] = found[1]
    return values


def _recorded_settings(folder: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    with suppress(ScheduleError):
        for record in filter(None, (model_card_arguments(folder), *tracked_arguments(folder))):
            values |= record.values
    return tracked_settings(values)


def tracked_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a tracker's numbers, and the names of the optimizer and the scheduler.

    Its other text is mostly paths and labels, which differ between runs that are alike.
    """
    return {
        key: value
        for key, value in arguments.items()
        if as_number(value) is not None or _NAMES_A_METHOD.fullmatch(plain_words(key))
    }


def _config_values(file: Path) -> dict[str, Any]:
    with suppress(ScheduleError, OSError):
        if file.is_file() and isinstance(tree := read_document(read_text(file), file), Mapping):
            return {_short_key(key): value for key, value in flattened(tree).items()}
    return {}


def _short_key(key: str) -> str:
    parts = key.removesuffix(".value").split(".")
    return ".".join(parts[-2 if parts[-1] in _NEEDS_ITS_SECTION else -1 :])
