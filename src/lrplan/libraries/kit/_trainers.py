"""Declaring a trainer: how its configs and commands are recognised, and how they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lrplan.configs import Config, Flags
from lrplan.core import Schedule, dialect, library, one_of, schedulers_of
from lrplan.libraries.kit._reading import RunLength, with_length
from lrplan.libraries.kit._ways_out import not_drawn

if TYPE_CHECKING:
    from lrplan.configs import Script

Spellings = Mapping[str, str | tuple[str, ...]]
"""For some of a reader's options, the dotted key that stands for it, or several such keys."""


@dataclass
class SchedulerCall:
    """A scheduler that a reader has found. A trainer that wraps that reader may still change it."""

    dialect: str
    name: str
    options: dict[str, Any]
    length: RunLength
    key: str
    """The config's key that gave the name."""
    replaced_by: Callable[[SchedulerCall], Schedule] | None = None
    """Builds another scheduler that takes its place, and fills its gaps from this one."""

    def build(self) -> Schedule:
        """Build the scheduler on its run."""
        if self.replaced_by:
            return with_length(self.replaced_by(self), self.length)
        name = one_of(*schedulers_of(self.dialect))(self.key, self.name)
        return with_length(dialect(f"{self.dialect}.{name}", **self.options), self.length)


@dataclass(frozen=True)
class CommandLine:
    """How a trainer takes its options as flags. Names have underscores for dashes.

    Attributes:
        matches: Tells its commands by their flags, or by `flags.launch`.
        keys: The flag for each option whose key in a config is another.
        aliases: Short forms, and the abbreviations that argparse completes.
        switches: The flags that take no value.
        lists: The flags that take several numbers.
        own_configs: A pattern of the Hydra configs that come with the trainer. Its reader knows
            their values, so they need not be found.
    """

    matches: Callable[[Flags], bool]
    keys: Spellings = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    switches: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    own_configs: str = ""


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
        adjust: Changes what that reader found, where tables are not enough.
        matches: Tells its config files by their keys. None if it has no such files.
        command: How it takes flags. None if it takes none.
        script: Finds its options in a Python script: each set of them, with a name to select.
        refines: The libraries whose marks its files may have too, or "*" for all. If both match,
            this one is read. It also refines the one that it is `like`, and all that those refine.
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
        """Add its tables to the config's, which come from a trainer that wraps this one."""
        keys = self.keys(config) if callable(self.keys) else self.keys
        keys = {**keys, **(self.command.keys if self.command and config.is_command else {})}
        spellings = {name: (key,) if isinstance(key, str) else key for name, key in keys.items()}
        config.spellings = {**spellings, **config.spellings}
        defaults = self.defaults(config) if callable(self.defaults) else self.defaults
        config.defaults = {**defaults, **config.defaults}
        config.ignored += [self.ignores] if self.ignores else []
        config.checked_against += [self.checked_against] if self.checked_against else []
        facts = config.facts
        samples = facts.dataset_size
        if self.epoch and samples and isinstance(facts.batch_size, int):
            updates = facts.steps_per_epoch or max(1, self.epoch(samples / facts.batch_size))
            config.facts = replace(facts, steps_per_epoch=updates)

    def supersedes(self, other: Trainer) -> bool:
        """Tell whether this trainer refines another, directly or through a third."""
        if "*" in self.refines:
            return other is not self
        refined = map(trainer_of, filter(None, (self.like, *self.refines)))
        return any(trainer is other or trainer.supersedes(other) for trainer in refined)


def trainer_of(name: str) -> Trainer:
    """Give another library's trainer."""
    trainer: Trainer = library(name).TRAINER
    return trainer


def variables_if(
    matches: Callable[[Mapping[str, Any]], bool],
) -> Callable[[Script], list[tuple[str, Mapping[str, Any]]]]:
    """Make the `script` of a trainer whose configs are Python files, with variables as keys."""
    return lambda script: [("", script.variables)] if matches(script.variables) else []
