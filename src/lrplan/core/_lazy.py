"""The only imports that point down the layers: the core finds dialects and plots here by name."""

from __future__ import annotations

from importlib import import_module
from typing import Any

DIALECTS = {
    "fairseq": "lrplan.dialects._fairseq",
    "graphcore": "lrplan.dialects._graphcore",
    "libai": "lrplan.dialects._libai",
    "megengine": "lrplan.dialects._megengine",
    "mindformers": "lrplan.dialects._mindformers",
}


def load_dialect(library: str) -> None:
    """Register a library's schedulers."""
    import_module(DIALECTS[library])


def figures() -> Any:
    """Give the module that draws schedules."""
    return import_module("lrplan.analysis._figure")
