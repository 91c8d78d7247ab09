"""Any schedule as a PyTorch `LRScheduler`, and the tools that work on a live optimizer."""

from lrplan.core import requires_extra

with requires_extra("torch"):
    from lrplan.adapters.torch._capture import capture
    from lrplan.adapters.torch._private import missing_names
    from lrplan.adapters.torch._range_test import range_test
    from lrplan.adapters.torch._scheduler import Scheduler
    from lrplan.adapters.torch._sweep_result import RangeTest

if _missing := missing_names():
    raise ImportError(
        f"This version of torch lacks {', '.join(_missing)}, which lrplan needs. Upgrade lrplan, "
        "or use an earlier torch."
    )

__all__ = ["RangeTest", "Scheduler", "capture", "range_test"]
