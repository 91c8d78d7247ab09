"""Running a user's job with a probe inside it, which sees each update of its optimizers.

Each name loads on first use, so that the other commands do not wait for psutil.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door

if TYPE_CHECKING:
    from lrplan.tracing._job import WHY_UNSEEN, record, why_updates_are_missing
    from lrplan.tracing._preview import JobPreview, read_preview
    from lrplan.tracing._recording import PlanWatcher, Recording
    from lrplan.tracing._supervisor import PreviewOptions, previewed
    from lrplan.tracing.sandbox import Access
else:
    __getattr__, __dir__ = lazy_door(__name__)
