"""The files of named configs in Graphcore's examples, which come in three layouts."""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit
from lrplan.libraries.graphcore import _bert, _tensorflow1, _tensorflow2


def _layout(tree: Mapping[str, Any]) -> ModuleType | None:
    entries = [entry for entry in (tree, *tree.values()) if isinstance(entry, dict)]
    layouts = (_tensorflow2, _tensorflow1, _bert)
    return next((layout for layout in layouts if any(map(layout.matches, entries))), None)


def _read(config: Config) -> kit.Schedule:
    layout = _layout(config.file) or _tensorflow2
    entries = config.file.items()
    names = [name for name, entry in entries if isinstance(entry, Mapping) and layout.trains(entry)]
    if names:
        config.enter(config.select(names, "configs"))
    schedule: kit.Schedule = layout.read(config)
    if config.selected:
        _review_merge(config, config.selected)
    return schedule


def _review_merge(config: Config, name: str) -> None:
    """Report a YAML merge that looks like a slip.

    For example, the config `resnet50_16ipus` inherits a key from an unrelated config, although its
    namesake `resnet50` sets that key to another value.
    """
    starts: dict[str, int] = getattr(config.file, "lines", {})

    def owner(line: int | None) -> str | None:
        above = [entry for entry, start in starts.items() if line and start <= line]
        return max(above, key=starts.__getitem__, default=None)

    kin = [entry for entry in starts if name.startswith((f"{entry}_", f"{entry}-"))]
    namesake = max(kin, key=len, default="")
    lines = getattr(config.file.get(namesake), "lines", {})
    for key in list(config.keys.values()):
        source = owner(key.line)
        if source in (None, name, *kin) or owner(lines.get(key.key)) != namesake:
            continue
        other = config.file[namesake][key.key]
        if isinstance(other, (str, int, float)) and other != key.value:
            message = (
                f"{name} inherits {key.key} from {source}, although it is named after {namesake}, "
                f"which sets another. If that is a slip, merge *{namesake} instead."
            )
            config.report("suspect-merge", key.key, message)
            return


TRAINER = kit.Trainer(
    "graphcore",
    _read,
    checked_against="Graphcore's examples at 3cc8f81",
    matches=lambda tree: _layout(tree) is not None,
    refines=("transformers",),
)
