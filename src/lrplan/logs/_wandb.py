"""Reading the history in the `.wandb` file of a Weights & Biases run, synced or offline."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from lrplan.core import requires_extra
from lrplan.logs._names import ColumnNames
from lrplan.logs._stream import MAX_LINE, OnProgress, damaged, no_progress
from lrplan.logs._table import LogTable, TableBuilder

STEP_NOTE = "W&B's Step counts calls of log(), which may be fewer or more than the updates."
RUN_FILES = ("run-*.wandb", "*run-*/run-*.wandb", "wandb/*run-*/run-*.wandb")
"""Patterns that find runs' files under the folder of a run, of W&B or of a job."""

_MAGIC = b":W&B"
_BLOCK = 32768
_HEADER = struct.Struct("<IHB")
_WHOLE = 1
_LAST = 4


def is_run_file(path: Path) -> bool:
    """Return whether a file begins as a `.wandb` file does."""
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def oldest_first(path: Path) -> str:
    """Return a sort key for a run's file: the time in the name of its folder."""
    return path.parent.name.removeprefix("offline-")


def read_run(path: Path, named: ColumnNames, on_progress: OnProgress) -> LogTable:
    """Read a row for each call of `log`."""
    builder = TableBuilder(named)
    notes: list[str] = []
    for record in _records(path, on_progress, notes):
        if items := record.history.item:
            builder.add_row({i.key or "/".join(i.nested_key): i.value_json for i in items})
    table = builder.build("wandb")
    table.notes = notes
    table.column_notes = {"_step": STEP_NOTE}
    table.printed = {}
    table.read_arguments = partial(read_config, path)
    return table


def read_config(path: Path) -> dict[str, str]:
    """Return a run's config, with each value as JSON. An offline run has no config.yaml."""
    config = {}
    for record in _records(path, no_progress, []):
        for item in (*record.run.config.update, *record.config.update):
            if item.key and item.key != "_wandb":
                config[item.key] = item.value_json
    return config


def _records(path: Path, on_progress: OnProgress, notes: list[str]) -> Iterator[Any]:
    """Yield a file's records, and add a note if they end in damage."""
    with requires_extra("wandb"):
        from wandb.proto.wandb_internal_pb2 import Record  # type: ignore[attr-defined]

    with path.open("rb") as file:
        for data in _frames(file, on_progress):
            if data is None:
                notes.append(damaged(path.name))
            else:
                yield Record.FromString(data)


def _frames(file: IO[bytes], on_progress: OnProgress) -> Iterator[bytes | None]:
    """Yield each record's bytes, and stop with None at damage. LevelDB's log has this framing.

    wandb itself reads this framing only in its compiled service.
    """
    start = _HEADER.size  # The file's own header is as long as a record's.
    record = b""
    while block := file.read(_BLOCK):
        on_progress(len(block))
        while start + _HEADER.size <= len(block):
            checksum, length, kind = _HEADER.unpack_from(block, start)
            start += _HEADER.size + length
            piece = block[start - length : start]
            if zlib.crc32(bytes([kind]) + piece) != checksum or len(record) > 8 * MAX_LINE:
                yield None
                return
            record += piece
            if kind in (_WHOLE, _LAST):
                yield record
                record = b""
        start = 0
