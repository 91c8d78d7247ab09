"""The saved form. Defaults are written out, so that a later default cannot change an old run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lrplan.core._arguments import MAX_NESTING
from lrplan.core._calls import EDITS, Call
from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._run import NOTHING_KNOWN, run_from

SCHEDULE_FORMAT = "lrplan.schedule"
_VERSION = 3


def dump(kind: str, version: int, **content: Any) -> str:
    """Write a versioned document."""
    import json  # Imported here, since it would slow down `import lrplan`.

    return json.dumps(
        {"format": kind, "version": version, **content}, default=dict, allow_nan=False
    )


def load(text: str | bytes, kind: str, newest: int) -> dict[str, Any]:
    """Read a versioned document, refusing other kinds and later versions."""
    import json

    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, TypeError, RecursionError) as error:
        raise ScheduleError(f"This is not the JSON of an {kind}: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise ScheduleError(f'This JSON is not an {kind}: it lacks "format": "{kind}".')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ScheduleError(f"This {kind} is damaged: version={brief(version)}.")
    if version > newest:
        raise ScheduleError(
            f"This {kind} has format version {version}, and this release reads up to version "
            f"{newest}. Upgrade lrplan."
        )
    return document


def encode(call: Call) -> dict[str, Any]:
    """Turn a call into JSON's types."""
    return {
        "name": call.name,
        "of": [encode(part) for part in call.of],
        "args": call.args,
        "run": None if call.run == NOTHING_KNOWN else asdict(call.run),
    }


def decode(data: Any, version: int, depth: int = 0) -> Call:
    """Rebuild a call, with every check that a new one gets.

    In version 1, edits were nested. Up to version 2, "scale" was the name of "times".
    """
    if depth > MAX_NESTING:
        raise ScheduleError(f"The saved schedule is nested over the limit of {MAX_NESTING} levels.")
    match data:
        case {
            "name": str(name),
            "of": list(of),
            "args": Mapping() as args,
            "run": None | dict() as run,
        } if len(data) == 4:
            parts = tuple(decode(part, version, depth + 1) for part in of)
            name = "times" if version <= 2 and name == "scale" else name
            if version == 1 and name in EDITS and parts:
                call = parts[0].edited(Call.make(name, parts[1:], (), args))
            else:
                call = Call.make(name, parts, (), args)
            return call.over(run_from((), run)) if run else call
    raise ScheduleError(
        f'The saved schedule is damaged: {brief(data)} should hold "name", "of", "args" and "run".'
    )


def write_json(call: Call, earlier: tuple[Call, ...]) -> str:
    """Return the JSON of a schedule, with the earlier plans that it has replaced."""
    history = {"earlier": [*map(encode, earlier)]} if earlier else {}
    return dump(SCHEDULE_FORMAT, _VERSION, schedule=encode(call), **history)


def read_json(text: str | bytes) -> tuple[Call, tuple[Call, ...]]:
    """Read what `write_json` wrote."""
    document = load(text, SCHEDULE_FORMAT, _VERSION)
    version = document["version"]
    earlier = document.get("earlier", [])
    if not isinstance(earlier, list):
        raise ScheduleError(f"The saved schedule is damaged: earlier={brief(earlier)}.")
    return decode(document.get("schedule"), version), tuple(decode(c, version) for c in earlier)
