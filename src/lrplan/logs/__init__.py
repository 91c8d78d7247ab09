"""Reading the steps, rates and losses of a training log."""

from lrplan.logs._delimited import find_header
from lrplan.logs._files import logs_in
from lrplan.logs._log import Log
from lrplan.logs._names import COUNTERS, EVALUATION, ColumnNames, as_words, role_of
from lrplan.logs._precision import rounding_errors
from lrplan.logs._read import LogSource, is_log, read_log, read_losses
from lrplan.logs._run_folder import (
    RunArguments,
    model_card_arguments,
    other_logs_in,
    tracked_arguments,
    with_trainers_total,
)
from lrplan.logs._table import Indices, parse_number
