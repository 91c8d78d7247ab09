"""From text to a tree of keys with their lines. Nothing here knows a trainer, or runs code.

The reader of Python is slow to import, so its names load on first use.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door
from lrplan.configs._config import (
    REQUIRED,
    ChoiceError,
    Config,
    IncompleteError,
    Key,
    NotSetError,
    UnusedOverrideError,
)
from lrplan.configs._documents import read_document, read_tree, without_trailing_commas
from lrplan.configs._files import DATA_FILES, PYTHON_FILES, detect_encoding, read_text, tidy
from lrplan.configs._hydra import compose
from lrplan.configs._includes import Includes, folders_above
from lrplan.configs._rate_keys import is_about_the_rate
from lrplan.configs._shell._flags import Flags, FlagSyntax, read_commands
from lrplan.configs._spelling import misspelt, refuse_misspelt, report_misspelt
from lrplan.configs._tree import (
    MalformedError,
    Tree,
    Unknown,
    UnrecognisedError,
    nested,
    option_name,
    sections,
)
from lrplan.configs._unread_keys import (
    account_for_unread_keys,
    describe_rate_keys,
    parts_left_to_defaults,
)

if TYPE_CHECKING:
    from lrplan.configs._python._script import Script, Unfollowed, UnfollowedError
    from lrplan.configs._python._state import Counter, Escape, StepCall, Stop
    from lrplan.configs._python._values import (
        COUNT,
        COUNTER,
        MISSING,
        Arithmetic,
        Function,
        Imported,
        PythonCall,
        Site,
        Tensors,
        identity,
        is_end_of_plan,
        is_number,
        same,
    )
else:
    __getattr__, __dir__ = lazy_door(__name__)
