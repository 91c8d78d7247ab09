"""Training loops in plain Python: the schedulers that they call, and the rates that they set."""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door
from lrplan.libraries.python import _formula  # noqa: F401 - it registers

# Configs use the formula too, and need not wait for the reader of Python.
if TYPE_CHECKING:
    from lrplan.libraries.python._trainer import TRAINER
else:
    __getattr__, __dir__ = lazy_door(__name__)

__all__ = ["TRAINER"]
