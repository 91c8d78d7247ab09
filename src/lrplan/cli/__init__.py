"""The command line: arguments and rendering only."""

from lrplan.cli._main import main

__all__ = ["main"]
