"""Schedules, and what the other packages build them from. Users import from `lrplan`.

The names under `TYPE_CHECKING` load on first use, so that the first value of a schedule does not
wait for modules that it does not need, such as NumPy and the text parser.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door
from lrplan.core import _json as json_format
from lrplan.core import _recipes as recipes
from lrplan.core._arguments import (
    MAX_ENTRIES,
    MAX_ITEMS,
    Count,
    Options,
    Positive,
    Rate,
    Total,
    boolean,
    is_listlike,
    level_of,
    list_of,
    nested_data,
    one_of,
    positive,
    rate,
)
from lrplan.core._calls import (
    BUILDERS,
    SCHEDULE_OPTIONS,
    Call,
    Parameters,
    SharedOptions,
    add_alias,
    find_builder,
    register,
    schedulers_of,
)
from lrplan.core._curve import Curve, Phase, Piece, drops, join_phases, levels
from lrplan.core._cycles import MAX_CYCLES, Cycles, Every, Listed, Widening
from lrplan.core._diagnostics import (
    Argument,
    GivenValue,
    MistakeKind,
    Note,
    ScheduleError,
    UnreadableError,
    UnresolvedError,
    bad_value,
    brief,
    kind_of,
    mistake,
    override,
    requires_extra,
    suggest,
)
from lrplan.core._lazy import libraries, library
from lrplan.core._nodes import (
    Chain,
    Combine,
    Const,
    Geometric,
    InverseSqrt,
    Node,
    Ramp,
    Repeat,
    Shift,
    Stair,
    Stretch,
    Table,
    at_least,
)
from lrplan.core._numbers import (
    MAX_PARTS,
    MAX_STEP,
    SUFFIXES,
    as_fraction,
    count,
    format_decimal,
    format_number,
    rate_label,
    real,
    round_digits,
    roundest,
    whole,
)
from lrplan.core._ops import Moment, Ops, Progress, Value, value_at
from lrplan.core._phases import (
    BLEND,
    COOLDOWN,
    CYCLES,
    DECAY,
    FLOOR,
    LEVEL,
    RESTARTS,
    RISE,
    STABLE,
    TABLE,
    WARMUP,
    WAVES,
    PhaseKind,
)
from lrplan.core._provisional import ProvisionalCurve
from lrplan.core._recipes import (
    constant,
    cosine,
    cyclic,
    exponential,
    inverse_sqrt,
    linear,
    multistep,
    one_cycle,
    polynomial,
    restarts,
    step,
    wsd,
)
from lrplan.core._repeats import repeated
from lrplan.core._replan import stated_total, with_options
from lrplan.core._run import NOTHING_KNOWN, Run, known_facts, merge_runs, run_from
from lrplan.core._scalar import VARIABLE, scalar, source_of
from lrplan.core._schedule import (
    Schedule,
    as_schedule,
    call_of,
    curve_of,
    dialect,
    from_json,
    function_of,
    parse,
    provisional_of,
    trainable_curve,
)
from lrplan.core._shapes import (
    COSINE,
    EXPONENTIAL,
    LINEAR,
    SHAPES,
    Cosine,
    Exponential,
    Linear,
    Polynomial,
    Shape,
)
from lrplan.core._span import Span
from lrplan.core._timeline import Timeline
from lrplan.core._units import Duration, duration, has_plus, length, period

if TYPE_CHECKING:
    from lrplan.core._arrays import values_at, values_between
    from lrplan.core._methods import scaled
    from lrplan.core._own_unit import amount_at, data_seen, own_unit, position_at, units_of
    from lrplan.core._parts import chain, hold, piecewise, ramp, table
    from lrplan.core._plateau import Plateau, as_metric, as_plateau, floor_of, lowered
    from lrplan.core._resume import HOW_TO_CHOOSE, ON_CHANGE, continue_smoothly, resume_schedule
    from lrplan.core._sampling import (
        changing_steps,
        distinct_steps,
        highest,
        highest_step,
        narrow,
        sample,
        turning_points,
    )
    from lrplan.core._text import write_text
    from lrplan.core._traced import Traced
else:
    __getattr__, __dir__ = lazy_door(__name__)
