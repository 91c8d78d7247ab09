"""Imports by name, of the modules that the core needs and that are themselves built on it."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any


@cache
def libraries() -> list[str]:
    """List the modules of `lrplan.libraries` that stand for a library."""
    from pkgutil import iter_modules

    names = (found.name for found in iter_modules(import_module("lrplan.libraries").__path__))
    return [name for name in names if name != "kit" and not name.startswith("_")]


def library(name: str) -> Any:
    """Import one of the `libraries`, which registers its schedulers."""
    return import_module(f"lrplan.libraries.{name}")


def register_own_builders() -> None:
    """Import the builders of chains, methods and edits, which a plain recipe does not need."""
    for name in ("_parts", "_methods", "_edits"):
        import_module(f"lrplan.core.{name}")


def plots() -> Any:
    """Return the module behind `Schedule.plot` and a schedule's picture in a notebook."""
    return import_module("lrplan.render._plots")


def resuming() -> Any:
    """Return the module behind `Schedule.resume`, which is built on `Schedule` itself."""
    return import_module("lrplan.core._resume")
