"""Plan a learning-rate schedule once, see it, and get the same numbers in every framework.

>>> import lrplan as lp
>>> s = lp.cosine(3e-4, warmup=100, total=1000, floor="10%")
>>> s(100)
0.0003

The public interface is the names in `__all__`, here and in `lrplan.forecast`, and the modules
of `lrplan.adapters` and `lrplan.compat`.
"""

from importlib import import_module

from lrplan._door import lazy_door

__version__ = "0.3.0"

TYPE_CHECKING = False  # Importing `typing` for this would be most of our import time.
if TYPE_CHECKING:
    from lrplan.analysis import (
        Conversion,
        Difference,
        Finding,
        Identification,
        check,
        convert,
        diff,
        identify,
    )
    from lrplan.core import (
        Phase,
        Plateau,
        Run,
        Schedule,
        ScheduleError,
        chain,
        constant,
        cosine,
        cyclic,
        dialect,
        exponential,
        from_json,
        hold,
        inverse_sqrt,
        linear,
        multistep,
        one_cycle,
        parse,
        piecewise,
        polynomial,
        ramp,
        restarts,
        step,
        table,
        wsd,
    )
    from lrplan.logs import Log, read_log
    from lrplan.sources import load
else:
    _load, _ = lazy_door(__name__)

    def __getattr__(name: str) -> object:
        if name in ("adapters", "forecast"):
            return import_module(f"lrplan.{name}")
        return _load(name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "adapters", "forecast"]


__all__ = [
    "Conversion",
    "Difference",
    "Finding",
    "Identification",
    "Log",
    "Phase",
    "Plateau",
    "Run",
    "Schedule",
    "ScheduleError",
    "chain",
    "check",
    "constant",
    "convert",
    "cosine",
    "cyclic",
    "dialect",
    "diff",
    "exponential",
    "from_json",
    "hold",
    "identify",
    "inverse_sqrt",
    "linear",
    "load",
    "multistep",
    "one_cycle",
    "parse",
    "piecewise",
    "polynomial",
    "ramp",
    "read_log",
    "restarts",
    "step",
    "table",
    "wsd",
]
