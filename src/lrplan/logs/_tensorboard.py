"""Reading TensorBoard's event files, record by record so that no point is sampled away."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lrplan.core import requires_extra
from lrplan.logs._names import ColumnNames, as_words, role_of
from lrplan.logs._stream import OnProgress, damaged, no_progress
from lrplan.logs._table import LogTable, TableBuilder

MAX_FOLDERS = 10_000

_RECORD_HEADER = struct.Struct("<QI")
_TIMESTAMP = re.compile(r"tfevents\.(\d+)")
_FIRST_EVENTS = 20
"""The Trainer writes its arguments before its first step, so they are among these."""


def is_event_file(path: Path) -> bool:
    """Return whether a file is named as an event file, or begins as one."""
    with path.open("rb") as file:
        head = file.read(64)
    return b"\0" in head[:8] and (b"brain.Event:" in head or "tfevents" in path.name)


def event_files_by_folder(root: Path) -> Iterator[list[Path]]:
    """Yield the event files of each folder under `root`, oldest first."""
    for folder, subfolders, names in islice(os.walk(root), MAX_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files = [Path(folder, name) for name in names if "tfevents" in name]
        if files := [file for file in files if file.is_file() and is_event_file(file)]:
            yield sorted(files, key=oldest_first)


def oldest_first(file: Path) -> tuple[int, list[str]]:
    """Return a sort key: the time in a file's name, then its path with 9 before 10."""
    stamp = _TIMESTAMP.search(file.name)
    return int(stamp[1]) if stamp else 0, [part.zfill(20) for part in re.split(r"(\d+)", str(file))]


def read_events(files: list[Path], named: ColumnNames, on_progress: OnProgress) -> LogTable:
    """Read the scalars of one folder. A row holds the values written together at one step."""
    builder = TableBuilder(named)
    notes: list[str] = []
    row: dict[str, float] = {}
    for file in files:
        for event in _events(file, on_progress, notes):
            for value in event.summary.value:
                tag = value.tag
                role = builder.role(tag)
                if not role or (role in ("step", "epoch") and named.step is None) or tag == "step":
                    continue
                if (scalar := _scalar(value)) is not None:
                    if row and (tag in row or row["step"] != event.step):
                        builder.add_row(row)
                        row = {}
                    row["step"] = event.step
                    row[tag] = scalar
    builder.add_row(row)
    table = builder.build("tfevents")
    table.notes = notes
    if named.step is None:
        _number_keras_by_epoch(table, named)
    return table


def read_trainer_arguments(path: Path) -> str:
    """Return the JSON of the arguments that Hugging Face's Trainer wrote to a file, or ""."""
    for event in islice(_events(path, no_progress, []), _FIRST_EVENTS):
        for value in event.summary.value:
            if value.tag == "args/text_summary" and value.tensor.string_val:
                return str(value.tensor.string_val[0].decode(errors="replace"))
    return ""


def _number_keras_by_epoch(table: LogTable, named: ColumnNames) -> None:
    """Rename the step to "epoch" if the rates have Keras's tags, such as "epoch_learning_rate"."""
    rates = [named.rate] if named.rate else [n for n in table.columns if role_of(n) == "rate"]
    by_epoch = all(as_words(name).startswith("epoch ") for name in rates)
    if rates and by_epoch and "step" in table.columns:
        # What Keras logs for each batch is numbered by batches, in the same file.
        columns = table.columns.items()
        table.columns = {name: values for name, values in columns if not name.startswith("batch_")}
        table.columns["epoch"] = table.columns.pop("step")


def _events(path: Path, on_progress: OnProgress, notes: list[str]) -> Iterator[Any]:
    """Yield a file's events. Each record is a length, its checksum, an event and its checksum."""
    with requires_extra("tensorboard"):
        from tensorboard.compat.proto.event_pb2 import Event
    from google.protobuf.message import DecodeError

    bytes_left = path.stat().st_size
    unreported = 0
    with path.open("rb") as file:
        while len(header := file.read(_RECORD_HEADER.size)) == _RECORD_HEADER.size:
            length = _RECORD_HEADER.unpack(header)[0]
            size = _RECORD_HEADER.size + length + 4
            if not length or size > bytes_left:
                break
            try:
                yield Event.FromString(file.read(length + 4)[:-4])
            except DecodeError:
                break
            bytes_left -= size
            if (unreported := unreported + size) > 2**18:
                on_progress(unreported)
                unreported = 0
    on_progress(unreported + bytes_left)
    if bytes_left:
        notes.append(damaged(path.name))


def _scalar(value: Any) -> float | None:
    """Return the number of a summary, which TensorFlow 2 writes as a tensor, or None."""
    kind = value.WhichOneof("value")
    if kind == "simple_value":
        return float(value.simple_value)
    if kind != "tensor" or any(dim.size != 1 for dim in value.tensor.tensor_shape.dim):
        return None  # make_ndarray would fill any shape that the file claims.
    from tensorboard.util.tensor_util import make_ndarray

    try:
        array = make_ndarray(value.tensor)
    except (TypeError, ValueError, KeyError):
        return None
    return float(array.item()) if array.size == 1 and array.dtype.kind in "fiu" else None
