"""Keys that cut a run or an epoch short."""

from __future__ import annotations

from dataclasses import replace

from lrplan.configs import Config
from lrplan.libraries.kit._reading import RunLength, steps_in


def stop_early(config: Config, key: str, limit: RunLength, length: RunLength) -> None:
    """End the run at the `limit` that `key` sets. The schedule keeps its planned `length`."""
    stop = steps_in(config, limit)
    total = steps_in(config, length)
    if stop is None or total is None:
        config.notes.append(f"{key} may end the run before the end of this schedule.")
    elif stop < (config.stop or total):
        config.stop = stop
        config.notes.append(f"{key} ends the run after {stop:,} of the schedule's {total:,} steps.")


def limit_epoch(config: Config, key: str, updates: int) -> None:
    """Shorten the user's epoch to the number of updates that a key allows, if that is above 0."""
    if 0 < updates < (config.facts.steps_per_epoch or 0):
        config.facts = replace(config.facts, steps_per_epoch=updates)
        config.notes.append(f"{key} shortens each epoch to {updates:,} updates.")
