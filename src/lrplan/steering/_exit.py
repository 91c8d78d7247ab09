"""Detecting whether a script has run to its end, or has failed, perhaps in its last save."""

from __future__ import annotations

import atexit
import dis
import sys
import threading
from collections.abc import Callable


def after_the_last_line(action: Callable[[], None]) -> None:
    """Call `action` at exit, unless the script is left by an exception or by `sys.exit`.

    Python does not show exit handlers the status of `sys.exit`, so every such exit counts as a
    failure. The outermost frame does show whether its last instruction was a return.
    """
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    while frame.f_back:
        frame = frame.f_back

    def act_if_returned() -> None:
        if dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            action()

    atexit.register(act_if_returned)
