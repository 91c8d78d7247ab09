"""Stepping a stopped job's schedulers on to the end of its run.

Nothing has to be put back afterwards, because the job never goes on.
"""

from __future__ import annotations

import warnings

from ._journal import Journal
from ._pattern import LoopHistory, UnpredictableError
from ._stages import Stage, rates_of
from ._trainers import TrainerRun

MOST_UPDATES = 10_000_000
MOST_RATES = 100_000_000
"""Over all groups of all updates. The command holds them in memory."""


def step_to_the_end(
    history: LoopHistory, total: int | None, run: TrainerRun | None, journal: Journal
) -> str | None:
    """Make the calls that the loop would, and add the rates of its updates to the journal.

    Returns:
        The error that a scheduler raised on the way, if one did.

    Raises:
        UnpredictableError: What was seen does not settle the rest. Nothing has been added then.
    """
    rhythms = run.rhythms if run else ()
    events = history.continuation([scheduler for scheduler, _ in rhythms])
    if run and run.later_change:
        raise UnpredictableError(f"{run.name}'s {run.later_change} will change the run")
    if total is None:
        raise UnpredictableError("no trainer states the length of the run, which --steps can give")
    groups = sum(len(stage.groups) for stage in history.stages)
    if total > MOST_UPDATES or total * groups > MOST_RATES:
        raise UnpredictableError(f"{total:,} updates of {groups:,} groups are over the limit")

    journal.add_event("stepping_on", observed=journal.update_count)
    main = history.main
    done = main.start + main.updates
    added = dict.fromkeys(history.stages, 0)
    warnings.simplefilter("ignore")
    try:
        for event in events:
            if event is main:
                if done == total:
                    break
                for scheduler, updates_between_steps in rhythms:
                    if done % updates_between_steps == 0:
                        scheduler.step()
                done += 1
            if isinstance(event, Stage):
                journal.add_update(event.number, rates_of(event.groups))
                added[event] += 1
            else:
                event()
    except Exception as error:
        if done < total:
            return repr(error)
    for stage, updates in added.items():
        stage.catch_up(updates)
    return None
