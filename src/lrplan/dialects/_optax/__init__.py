"""optax 0.2.9. Names are the functions of `optax.schedules`."""

from lrplan.dialects._optax import _decays, _joins, _piecewise  # noqa: F401 - they register
