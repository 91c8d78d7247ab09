"""Naming the extra to install when a framework is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str, package: str | None = None) -> Iterator[None]:
    """Wrap the imports of a framework, whose top-level `package` defaults to the extra's name."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != (package or extra):
            raise
        raise ModuleNotFoundError(
            f"This part of lrplan needs {package or extra}, which is not installed. Install it, "
            f'or install the extra lrplan[{extra}]: pip install ".[{extra}]" in a clone.',
            name=error.name,
        ) from None
