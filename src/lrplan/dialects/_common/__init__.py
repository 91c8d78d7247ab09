"""What the dialects share. They build on the nodes, beneath the recipes' input checks."""

from lrplan.dialects._common._clocks import (
    MARKED_CYCLES,
    decimal,
    delayed,
    horizon,
    in_epochs,
    multiples,
    per_epoch,
    run_steps,
    starting,
)
from lrplan.dialects._common._decays import decay, glide, hyperbola, in_periods, steady, trend
from lrplan.dialects._common._flaws import about_floor, flat
from lrplan.dialects._common._options import (
    Amount,
    GroupRate,
    Milestone,
    Position,
    RefusalError,
    Steps,
    position,
    rate_list,
    require,
    share,
)
from lrplan.dialects._common._plateau import Mode, ThresholdMode, TorchPlateau, until_stalled
from lrplan.dialects._common._restarts import (
    LISTED_CYCLES,
    Rounding,
    cycle_heights,
    require_listed,
    restarts,
)
from lrplan.dialects._common._shapes import Falling, LoweredExponential
from lrplan.dialects._common._warmups import overlaid, warmed
from lrplan.dialects._common._waves import annealing, passes, swinging, undulating, wave

__all__ = [
    "LISTED_CYCLES",
    "MARKED_CYCLES",
    "Amount",
    "Falling",
    "GroupRate",
    "LoweredExponential",
    "Milestone",
    "Mode",
    "Position",
    "RefusalError",
    "Rounding",
    "Steps",
    "ThresholdMode",
    "TorchPlateau",
    "about_floor",
    "annealing",
    "cycle_heights",
    "decay",
    "decimal",
    "delayed",
    "flat",
    "glide",
    "horizon",
    "hyperbola",
    "in_epochs",
    "in_periods",
    "multiples",
    "overlaid",
    "passes",
    "per_epoch",
    "position",
    "rate_list",
    "require",
    "require_listed",
    "restarts",
    "run_steps",
    "share",
    "starting",
    "steady",
    "swinging",
    "trend",
    "undulating",
    "until_stalled",
    "warmed",
    "wave",
]
