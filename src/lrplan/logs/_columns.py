"""Choosing the step, the rate and the loss among a table's columns."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from lrplan.configs import UnrecognisedError
from lrplan.core import Argument, Note, ScheduleError, brief, suggest
from lrplan.logs._names import ROW, ColumnNames, Role, as_words, classify, role_of
from lrplan.logs._table import Floats, LogTable, Mask

_GROUP_WORDS = re.compile(r"\b(?:pg|groups?|layers?|params?|\d+)\b")
_ACTOR = re.compile(r"\b(?:actor|act|policy|pi)\b")
_CRITIC = re.compile(r"\b(?:critic|cri|value|vf|qf?|reward)\b")


class MissingColumnError(UnrecognisedError):
    """A table that lacks a column. Another table of the same log may have it."""


def quote_names(names: Iterable[str], most: int = 8) -> str:
    """Quote a few names for a message."""
    quoted = [brief(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))


def _no_rate(table: LogTable) -> MissingColumnError:
    return MissingColumnError(
        "Found no learning rate. Looked for rows with a step (step, iteration, epoch, ...) and a "
        "rate (lr, learning_rate, ...), as CSV, JSON, text or TensorBoard events. ",
        f"It has {quote_names(table.names, 12)}. " if table.names else "",
        "If they have other names, give ",
        Argument("step"),
        " and ",
        Argument("rate"),
        ".",
    )


def no_step(rate: str, table: LogTable) -> MissingColumnError:
    """Make the error for a log in which no row has both a step and a rate."""
    return MissingColumnError(
        f"Found no step beside the rate {brief(rate)}. The log has {quote_names(table.names, 12)}. "
        "If the step has another name, give ",
        Argument("step"),
        ". To number the rows in their order, give ",
        Argument("step", ROW),
        ".",
    )


def rate_column(table: LogTable, named: ColumnNames) -> str:
    """Choose the rate. An actor's beats its critic's, and of parameter groups the highest wins."""
    if (given := named.rate or table.rate) is not None:
        return _look_up(table, given, "rate")
    ranks = _ranks(table, "rate")
    if not ranks:
        for name, note in table.column_notes.items():
            if role_of(name) == "rate":
                raise MissingColumnError(f"No rate is a plain number. {note}")
        raise _no_rate(table)
    counts = {name: _count_finite(table.columns[name]) for name in ranks}
    # A rate that is printed once is a setting, if another is printed throughout.
    logged = {name: ranks[name] for name in ranks if counts[name] > 1} or ranks
    names = _best_ranked(_without_critics(logged))
    if not _are_parameter_groups(table, names):
        raise _ambiguous("rate", names)

    highest_count = max(counts[name] for name in names)
    has_loss = np.zeros(len(table.columns[names[0]]), bool)
    for name in _ranks(table, "loss"):
        has_loss |= np.isfinite(table.columns[name])

    def preference(name: str) -> tuple[bool, bool, float, float]:
        present = np.isfinite(table.columns[name])
        values = table.columns[name][present]
        frequent = 2 * counts[name] > highest_count
        beside_loss = bool((present & has_loss).any())
        late = float(values[len(values) // 2 :].max())
        if table.format == "ultralytics-csv":  # MuSGD runs every other group at a multiple.
            late = -late
        # YOLO's biases start far above the peak, and then join the other groups.
        return frequent, beside_loss, late, -float(values.max())

    chosen = max(names, key=preference) if len(names) > 1 else names[0]
    candidates = {*names, *(name for name, rank in ranks.items() if rank < 2)} - {chosen}
    others = [
        name
        for name in ranks
        if name in candidates
        and not np.array_equal(table.columns[name], table.columns[chosen], equal_nan=True)
    ]
    if others:
        table.notes.append(
            f"Read the rate from {brief(chosen)}. For {quote_names(others, 4)}, give --rate-column."
        )
    return chosen


def logged_rates(table: LogTable) -> dict[str, float]:
    """Return the highest value of each rate in use, such as that of each parameter group."""
    columns = {
        name: table.columns[name] for name, rank in _ranks(table, "rate").items() if rank < 2
    }
    highest = {name: float(values[np.isfinite(values)].max()) for name, values in columns.items()}
    return {name: rate for name, rate in highest.items() if rate > 0}


def _without_critics(ranks: dict[str, int]) -> dict[str, int]:
    """In reinforcement learning, keep the actor's rates, or else those that are not a critic's."""
    others = {name: rank for name, rank in ranks.items() if not _CRITIC.search(as_words(name))}
    if not 0 < len(others) < len(ranks):
        return ranks
    return {name: rank for name, rank in others.items() if _ACTOR.search(as_words(name))} or others


def step_column(table: LogTable, named: ColumnNames, rate: str) -> str:
    """Choose the counter of the rows that have a rate.

    Steps are preferred to epochs, those to a counter that never moves, and that to fractions.
    """
    if named.step is not None:
        return _look_up(table, named.step, "step")
    has_rate = np.isfinite(table.columns[rate])
    ranks = _ranks(table, "step")
    ranks |= {name: rank + 10 for name, rank in _ranks(table, "epoch").items()}
    counters = {name: table.columns[name][has_rate] for name in ranks}
    counts = {name: _count_finite(values) for name, values in counters.items()}
    if not (highest_count := max(counts.values(), default=0)):
        raise no_step(rate, table)
    for name, values in counters.items():
        values = values[np.isfinite(values)]
        if 2 * counts[name] <= highest_count:
            del ranks[name]
        elif (values % 1).any():
            ranks[name] += 40
        elif values.min() == values.max() and not _is_place_in_epoch(table, name, has_rate):
            ranks[name] += 20
    first, *rest = names = _best_ranked(ranks)
    if not all(np.array_equal(counters[first], counters[name], equal_nan=True) for name in rest):
        raise _ambiguous("step", names)
    return first


def _is_place_in_epoch(table: LogTable, name: str, rows: Mask) -> bool:
    """Detect a counter such as "5/6". One that stands at "6/6" only marks an epoch's summary."""
    lengths = table.counter_totals.get(name)
    if lengths is None or role_of(name) != "step":
        return False
    return bool((table.columns[name] < lengths)[rows].any())


def loss_column(table: LogTable, named: ColumnNames, steps: Floats) -> str | None:
    """Choose the training loss, if there is one."""
    if named.loss is not None:
        return _look_up(table, named.loss, "loss")
    ranks = _ranks(table, "loss")
    counts = {name: _count_finite(table.columns[name][np.isfinite(steps)]) for name in ranks}
    # A loss that is printed once is a final summary, if another is printed throughout.
    enough = min(2, max(counts.values(), default=0))
    ranks = {name: rank for name, rank in ranks.items() if counts[name] >= enough}
    if not ranks:
        return None
    chosen = max(_best_ranked(ranks), key=counts.__getitem__)
    if ranks[chosen] and len(ranks) > 1:
        message = (
            f"The log has several losses and no total, so {brief(chosen)} was read. For another, "
            "give --loss-column."
        )
        table.notes.append(Note(message, "loss", chosen))
    return chosen


def _look_up(table: LogTable, given: str, role: Role) -> str:
    """Find the column that the user named, in any letter case."""
    argument = Argument(role, brief(given))
    matches = [name for name in table.columns if name.lower() == given.strip().lower()]
    if not matches:
        if given.strip().lower() in map(str.lower, table.names):
            raise MissingColumnError(argument, " has no value in the rows of training.", key=role)
        hint = suggest(given, table.names[:40])
        raise MissingColumnError(argument, " is not in the log. ", hint, key=role)
    name = given if given in matches else matches[0]
    if not _count_finite(table.columns[name]):
        raise MissingColumnError(argument, " holds no numbers.", key=role)
    return name


def _ambiguous(role: Role, names: list[str]) -> ScheduleError:
    problem = f"Several columns could be the {role}: {quote_names(names)}. Name one with "
    return ScheduleError(problem, Argument(role), ".", key=role)


def _count_finite(values: Floats) -> int:
    return int(np.isfinite(values).sum())


def _ranks(table: LogTable, role: Role) -> dict[str, int]:
    """Return the rank of each column that has this role and holds a number."""
    return {
        name: found.rank
        for name, values in table.columns.items()
        if (found := classify(name)) and found.role == role and _count_finite(values)
    }


def _best_ranked(ranks: dict[str, int]) -> list[str]:
    lowest = min(ranks.values())
    return [name for name, rank in ranks.items() if rank == lowest]


def _are_parameter_groups(table: LogTable, names: list[str]) -> bool:
    """Return whether these are one optimizer's rates: named as groups, or in proportion."""
    if len(names) == 1:
        return True
    stems = {_GROUP_WORDS.sub("", as_words(name)).strip() for name in names}
    if len(stems) == 1 and not any(name.endswith(")") for name in names):  # "lr (3)" is a repeat.
        return True
    prefixes = {as_words(name.rpartition("/")[0]) for name in names}
    if len(prefixes) == 1 and "lr" in prefixes.pop().split():
        return True
    first, *rest = (table.columns[name][np.isfinite(table.columns[name])] for name in names)
    return all(
        len(other) == len(first)
        and np.allclose(first * other.max(), other * first.max(), rtol=0.02, atol=0)
        for other in rest
    )
