"""The names that a library may use besides `lrplan.configs`. Libraries never import `lrplan.core`.

A library writes `from lrplan.libraries import kit`, and then `kit.Ramp`. That import must not be
under `TYPE_CHECKING`, because annotations such as `kit.Rate` check arguments at run time.

Most schedulers need `register`, `Span`, `Curve`, `join_phases`, `Ramp`, `Const`, the kinds of
phase, `Rate` and `require`. Most trainers need `Trainer`, `Config` and `dialect`.
"""

# ruff: noqa: F401, I001 - the names are for export, and grouped by their use

from typing import TYPE_CHECKING

from lrplan._door import lazy_door

# Declaring a scheduler and its options
from lrplan.core import Call, Parameters, SharedOptions, add_alias, register
from lrplan.core import find_builder, schedulers_of
from lrplan.core import MAX_ENTRIES, Count, Options, Positive, Rate, Total
from lrplan.core import boolean, list_of, nested_data, one_of, positive, rate
from lrplan.core import MAX_PARTS, MAX_STEP, as_fraction, count, format_decimal
from lrplan.core import format_number, real, whole
from lrplan.core import Span, Duration, period
from lrplan.libraries.kit._options import FractionalSteps, GroupRate, Milestone, Position, Steps
from lrplan.libraries.kit._options import position, rate_list, share

# Errors and notes
from lrplan.core import Argument, ScheduleError, UnreadableError, UnresolvedError
from lrplan.core import bad_value, brief, mistake, override, suggest
from lrplan.libraries.kit._options import RefusalError, floor_note, no_decay_note, require

# Formulas: nodes, the shapes of a ramp, and cycles
from lrplan.core import Chain, Combine, Const, Geometric, InverseSqrt, Node, Ramp, Repeat
from lrplan.core import Shift, Stair, Stretch, Table, at_least
from lrplan.core import COSINE, EXPONENTIAL, LINEAR, SHAPES, Polynomial, Shape
from lrplan.core import MAX_CYCLES, Cycles, Every, Listed, Widening
from lrplan.core import Ops, Progress, Value, value_at, scalar

# Curves and their phases
from lrplan.core import Curve, Piece, drops, join_phases, levels
from lrplan.core import COOLDOWN, CYCLES, DECAY, FLOOR, RESTARTS, RISE, STABLE, WARMUP
from lrplan.core import WAVES, PhaseKind, repeated, scaled
from lrplan.libraries.kit._curves import Falling, LoweredExponential, decay_curve, geometric_curve
from lrplan.libraries.kit._curves import hold_value, inverse_time, periodic_decay, ramp_then_hold
from lrplan.libraries.kit._curves import trapezoid, warmup_before, warmup_over
from lrplan.libraries.kit._formula import Expression, formula_text
from lrplan.libraries.kit._sampled import sampled_curve
from lrplan.libraries.kit._cycles import LISTED_CYCLES, FloatCycles, cosine_annealing, runs_past
from lrplan.libraries.kit._cycles import cosine_restarts, cosine_wave, cosine_waves, cycle_heights
from lrplan.libraries.kit._cycles import require_cycles_listed, unclamped_cosine
from lrplan.libraries.kit._clocks import MARKED_CYCLES, as_written, cycle_starts, first_length
from lrplan.libraries.kit._clocks import in_epochs, run_steps, shift_curve, shift_node

# Plateaus
from lrplan.core import as_metric
from lrplan.libraries.kit._plateau import Mode, ThresholdMode, TorchPlateau, plateau_curve
from lrplan.libraries.kit._plateau import PlateauOptions

# Declaring a trainer, and reading its configs
from lrplan.libraries.kit._trainers import CommandLine, SchedulerCall, Trainer, trainer_of
from lrplan.libraries.kit._trainers import variables_if
from lrplan.libraries.kit._reading import RunLength, first_set, has_keys, options_of, read_epochs
from lrplan.libraries.kit._reading import required_batch_size
from lrplan.configs import sections
from lrplan.libraries.kit._reading import read_choice, read_options, read_or_default, read_section
from lrplan.libraries.kit._reading import required_steps, steps_in, with_length
from lrplan.libraries.kit._limits import limit_epoch, stop_early
from lrplan.libraries.kit._ways_out import IDENTIFY_IT, TRACE_IT, ask_to_set, ask_to_trace
from lrplan.libraries.kit._ways_out import not_drawn, is_on_torch, way_out
from lrplan.libraries.kit._classes import NOT_OPTIONS, counts_by_itself
from lrplan.libraries.kit._classes import optimizer_rate, read_interval, scheduler_from_class
from lrplan.libraries.kit._classes import dialect_of, trainer_length
from lrplan.core import Schedule, as_schedule, dialect, parse
from lrplan.core import chain, hold, ramp, constant, cosine, one_cycle
from lrplan.core import Run, run_from

# Declaring a target of `convert`
from lrplan.libraries.kit._features import CurveFeatures, ratio
from lrplan.libraries.kit._convert import TINY, Code, Proposal, Target, nested_scheduler, propose
from lrplan.libraries.kit._convert import python_call, python_literal, scheduler_code
from lrplan.libraries.kit._convert import FunctionCall, set_rate_code, shell_flags

# Reading a script. This loads on first use, because it imports the reader of Python.
if TYPE_CHECKING:
    from lrplan.libraries.kit._trainer_arguments import arguments_in
else:
    __getattr__, __dir__ = lazy_door(__name__)
