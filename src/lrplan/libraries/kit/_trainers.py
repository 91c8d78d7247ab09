"""Declaring a trainer: how its configs and commands are recognised, and how they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import NoneType
from typing import TYPE_CHECKING, Any

from lrplan.configs import Config, Flags
from lrplan.core import Schedule, dialect, library, one_of, schedulers_of
from lrplan.libraries.kit._reading import RunLength, with_length
from lrplan.libraries.kit._ways_out import not_drawn

if TYPE_CHECKING:
    from lrplan.configs import Script

Spellings = Mapping[str, str | tuple[str, ...]]
"""Maps an option of a reader to its dotted key in a config, or to several possible keys."""


@dataclass
class SchedulerCall:
    """A scheduler that was read but not built, so that a trainer's `adjust` can still change it."""

    dialect: str
    name: str
    options: dict[str, Any]
    length: RunLength
    key: str
    """The config's key that holds the scheduler's name."""
    replaced_by: Callable[[SchedulerCall], Schedule] | None = None
    """Builds another scheduler instead, with this one's options where it lacks its own."""

    def build(self) -> Schedule:
        """Build the scheduler on its run."""
        if self.replaced_by:
            return with_length(self.replaced_by(self), self.length)
        name = one_of(*schedulers_of(self.dialect))(self.key, self.name)
        values = (self.length, *self.options.values())
        is_hashable = all(isinstance(value, (str, int, float, NoneType)) for value in values)
        build = _build_once if is_hashable else _build
        return build(f"{self.dialect}.{name}", self.length, **self.options)


def _build(scheduler: str, length: RunLength, /, **options: Any) -> Schedule:
    return with_length(dialect(scheduler, **options), length)


_build_once = lru_cache(maxsize=256, typed=True)(_build)
"""A project's configs share few schedules, and building one costs as much as parsing its file."""


@dataclass(frozen=True)
class CommandLine:
    """How a trainer takes its options as flags. Names have underscores for dashes.

    Attributes:
        matches: Detects its commands from their flags, or from `flags.launch`.
        keys: The flag for each option whose flag differs from its key in a config.
        aliases: Short forms, and the abbreviations that argparse completes.
        switches: The flags that take no value.
        lists: The flags that take several numbers.
        bundled_configs: A pattern of the Hydra configs that come with the trainer. Its reader
            knows their values, so they need not be found.
    """

    matches: Callable[[Flags], bool]
    keys: Spellings = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    switches: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    bundled_configs: str = ""


@dataclass(frozen=True)
class Trainer:
    """A program whose configs or commands hold a schedule. One reader serves both.

    Attributes:
        format: Its name in `--format` and in results.
        read: Finds the schedule. A trainer that is `like` another needs none.
        checked_against: The upstream release or commit whose source the reader was compared with,
            such as "torchtitan 0.5.0". `show` prints it.
        like: The library whose reader it uses.
        keys: Its own keys for that reader's options, or a function of the config that gives them.
        defaults: Its own defaults for them, or such a function.
        ignores: A pattern of its keys that seem to be about the rate, and leave its curve as it is.
            Any other such key that is not read is refused, or at least named in a note.
        refuses: Its keys that shape the curve in a way that is not drawn, and how they do.
        epoch: How it rounds an epoch to whole updates, such as `math.ceil`.
        adjust: Changes what that reader found, where `keys` and `defaults` are not enough.
        matches: Detects its config files from their keys. None if it has no such files.
        command: How it takes flags. None if it takes none.
        script: Finds each set of its options in a Python script, with a name for `--select`.
        refines: The libraries whose `matches` may accept its files too, or "*" for all. If both
            match, this trainer wins. It also wins over the library that it is `like`, and over
            all that those refine.
    """

    format: str
    read: Callable[[Config], Schedule | SchedulerCall] | None = None
    checked_against: str = ""
    like: str = ""
    keys: Spellings | Callable[[Config], Spellings] = field(default_factory=dict)
    defaults: Mapping[str, Any] | Callable[[Config], Mapping[str, Any]] = field(
        default_factory=dict
    )
    ignores: str = ""
    refuses: Mapping[str, str] = field(default_factory=dict)
    epoch: Callable[[float], float] | None = None
    adjust: Callable[[Config, SchedulerCall], Schedule | SchedulerCall] | None = None
    matches: Callable[[Mapping[str, Any]], bool] | None = None
    command: CommandLine | None = None
    script: Callable[[Script], Iterable[tuple[str, Mapping[str, Any]]]] | None = None
    refines: tuple[str, ...] = ()

    def schedule(self, config: Config) -> Schedule:
        """Read the schedule of one of its configs or commands."""
        found = self._found(config)
        return found.build() if isinstance(found, SchedulerCall) else found

    def _found(self, config: Config) -> Schedule | SchedulerCall:
        self._set_up(config)
        found = self.read(config) if self.read else trainer_of(self.like)._found(config)
        if self.adjust:
            assert isinstance(found, SchedulerCall), f"{self.like}'s reader cannot be adjusted."
            found = self.adjust(config, found)
        for option, how in self.refuses.items():
            if config.peek(option) not in (None, False, "", [], "false", "False", "0"):
                raise not_drawn(config.key(option), how)
            config.get(option, None)
        return found

    def _set_up(self, config: Config) -> None:
        """Add this trainer's keys and defaults to the config. Those of a wrapping trainer win."""
        keys = self.keys(config) if callable(self.keys) else self.keys
        keys = {**keys, **(self.command.keys if self.command and config.is_command else {})}
        spellings = {name: (key,) if isinstance(key, str) else key for name, key in keys.items()}
        config.spellings = {**spellings, **config.spellings}
        defaults = self.defaults(config) if callable(self.defaults) else self.defaults
        config.defaults = {**defaults, **config.defaults}
        if self.ignores:
            config.ignored.append(self.ignores)
        if self.checked_against:
            config.checked_against.append(self.checked_against)
        facts = config.facts
        samples = facts.dataset_size
        if self.epoch and samples and isinstance(facts.batch_size, int):
            updates = facts.steps_per_epoch or max(1, self.epoch(samples / facts.batch_size))
            config.facts = replace(facts, steps_per_epoch=updates)

    def supersedes(self, other: Trainer) -> bool:
        """Return whether this trainer refines another, directly or through a third."""
        if "*" in self.refines:
            return other is not self
        refined = map(trainer_of, filter(None, (self.like, *self.refines)))
        return any(trainer is other or trainer.supersedes(other) for trainer in refined)


def trainer_of(name: str) -> Trainer:
    """Return another library's trainer."""
    trainer: Trainer = library(name).TRAINER
    return trainer


def variables_if(
    matches: Callable[[Mapping[str, Any]], bool],
) -> Callable[[Script], list[tuple[str, Mapping[str, Any]]]]:
    """Make the `script` of a trainer whose configs are Python files, with variables as keys."""
    return lambda script: [("", script.variables)] if matches(script.variables) else []
