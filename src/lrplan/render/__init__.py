"""Charts and reports.

`_plots` turns a result into a `Chart`, which `_terminal` or `_matplotlib` draws. `_reports` prints
a command's result for a person. rich, plotille and Matplotlib are slow to import, so each name here
loads on first use. A command therefore writes `render.report_schedule(...)` where it prints.
Matplotlib loads when a figure is drawn.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door

if TYPE_CHECKING:
    from lrplan.render._chart import Chart
    from lrplan.render._comparison import report_comparison
    from lrplan.render._json import (
        incomplete_schedule_fields,
        print_json,
        ranking_fields,
        schedule_fields,
    )
    from lrplan.render._matplotlib import notebook_svg, picture_format, save_chart
    from lrplan.render._output import printable, write_whole
    from lrplan.render._peak import report_peak, valley_chart
    from lrplan.render._plots import (
        MOST_COMPARED,
        comparison_chart,
        design_chart,
        difference_chart,
        forecast_chart,
        identification_chart,
        log_chart,
        range_test_chart,
        schedule_chart,
    )
    from lrplan.render._reports import (
        report_conversion,
        report_difference,
        report_identification,
        report_log_comparison,
        report_notes,
        report_preview,
        report_ranking,
        report_schedule,
    )
    from lrplan.render._steering import report_steering
    from lrplan.render._terminal import open_console, print_chart
else:
    __getattr__, __dir__ = lazy_door(__name__)
