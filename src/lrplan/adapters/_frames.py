"""Finding the framework's object that has called us, where it passes no reference to itself."""

from __future__ import annotations

import sys
from types import FrameType


def caller(function: str) -> FrameType | None:
    """Find the nearest frame of a function with this name."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame
