"""Reading training logs, the folders of runs and sweeps, and tables of results."""

from lrplan.logs._columns import quote_names
from lrplan.logs._log import Log
from lrplan.logs._names import ColumnNames, role_of
from lrplan.logs._precision import rounding_errors
from lrplan.logs._read import LogSource, is_log, read_log
from lrplan.logs._recorded import RecordedRun, rate_columns, read_run, tokens_per_step
from lrplan.logs._results import ResultColumns, Row, column_names, read_results, result_columns
from lrplan.logs._run_folder import (
    RunArguments,
    model_card_arguments,
    other_logs_in,
    tracked_arguments,
    with_trainers_total,
)
from lrplan.logs._settings import (
    as_number,
    as_rate,
    as_setting,
    flattened,
    names_a_peak,
    one_swept_rate,
    plain_words,
    settings_in_folder,
    settings_in_names,
    settings_in_path,
    swept_rates,
)
from lrplan.logs._sweep_folder import RunPlace, runs_under
from lrplan.logs._table import Indices
