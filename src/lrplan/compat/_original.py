"""Helpers for drop-ins that must import without any framework."""

from __future__ import annotations

import sys
from typing import Any

from lrplan.core import Schedule, dialect
from lrplan.libraries import RefusalError


def build_dialect(name: str, /, **params: Any) -> Schedule:
    """Build a dialect's schedule, and refuse with the exception class that its library uses."""
    try:
        return dialect(name, **params)
    except RefusalError as error:
        raise error.original(str(error)) from None


def is_optimizer(value: object, module: str) -> bool:
    """Return whether a value is that module's `Optimizer`, without importing a framework."""
    return module in sys.modules and isinstance(value, sys.modules[module].Optimizer)
