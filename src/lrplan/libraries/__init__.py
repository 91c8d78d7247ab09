"""One module or folder per library: its schedulers, how its configs are read, how to write for it.

Importing a library registers its schedulers. It may also have a `TRAINER`, which reads its configs
and commands, and a `TARGET` for `convert`. Libraries import only `kit` and `lrplan.configs`.

The names here are for the other packages, and load on first use.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door

if TYPE_CHECKING:
    from lrplan.libraries._commands import commands_in, read_command
    from lrplan.libraries._index import config_trainers, targets, trainer_for, trainers
    from lrplan.libraries._scripts import open_script, read_script, schedules_in
    from lrplan.libraries.graphcore._schedulers import BASE_CURVES
    from lrplan.libraries.kit import RefusalError, cosine_wave, way_out
    from lrplan.libraries.kit._convert import Code, Proposal, Target, plain_data, python_literal
    from lrplan.libraries.kit._features import CurveFeatures, Segment, curve_features
else:
    __getattr__, __dir__ = lazy_door(__name__)
