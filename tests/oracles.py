"""Rates recorded from libraries that are slow to call, since JAX compiles each operation.

By default a test reads the library's rates from `data/oracles`. With `--oracles=live` it calls the
library, and also checks the recording against it. `--oracles=record` writes the recording again.
"""

import hashlib
import json
import lzma
from contextlib import contextmanager

import numpy as np
import pytest
from cases import DATA
from edges import REFUSALS, STEPS

RECORD = "If that is meant, run `nox -s oracles -- --oracles=record`."
KEY_BYTES = 8


class Oracle:
    """`oracle(name, params)` returns a scheduler's first `STEPS` rates, or NaNs if it raises.

    Pass `steps` to leave out those where float32's rounding decides, which varies between machines.
    """

    def __init__(self, live, mode, rates):
        self._live = live
        self._mode = mode
        self._rates = rates

    def __call__(self, name, params, steps=slice(None)):
        call = json.dumps([name, params])
        key = hashlib.sha256(call.encode()).digest()[:KEY_BYTES]
        if self._mode == "record":
            self._rates[key] = self._ask(name, params)
        # pytest.fail raises no AssertionError, which a caller would take for the library's refusal.
        if key not in self._rates:
            pytest.fail(f"No rates are recorded for {call}. {RECORD}")
        recorded = self._rates[key][steps]
        if self._mode != "live":
            return recorded
        rates = self._ask(name, params)[steps]
        if not _agree(rates, recorded):
            pytest.fail(f"The library no longer returns the recorded rates for {call}. {RECORD}")
        return rates

    def _ask(self, name, params):
        try:
            return np.asarray(self._live(name, params), dtype=np.float32)
        except REFUSALS:
            return np.full(STEPS, np.nan, dtype=np.float32)


def _agree(rates, recorded):
    """Allow for float32's rounding, which depends on the processor and on the release of JAX."""
    if not np.isfinite(recorded).all():  # No test compares lrplan with such rates.
        return not np.isfinite(rates).all()
    return np.allclose(rates, recorded, rtol=1e-5, atol=1e-5 * abs(recorded).max(initial=0))


@contextmanager
def consulting(library, live, config):
    """Yield the oracle for `live(name, params)`. A new recording holds only what was asked."""
    path = DATA / "oracles" / f"{library}.xz"
    mode = config.getoption("oracles")
    rates = {} if mode == "record" else _unpack(path.read_bytes())
    yield Oracle(live, mode, rates)
    if mode == "record":
        path.write_bytes(_pack(rates))


def _pack(rates):
    """Store the keys, and then the differences between the rates' bits, which compress well."""
    bits = np.array([*rates.values()], dtype="<f4").view("<i4")
    differences = np.diff(bits, prepend=np.int32(0)).astype("<i4")
    planes = differences.view(np.uint8).reshape(-1, 4).T  # Like bytes of all numbers go together.
    return lzma.compress(b"".join(rates) + planes.tobytes())


def _unpack(packed):
    data = lzma.decompress(packed)
    count = len(data) // (KEY_BYTES + 4 * STEPS)
    keys = [data[i * KEY_BYTES : (i + 1) * KEY_BYTES] for i in range(count)]
    planes = np.frombuffer(data, np.uint8, offset=count * KEY_BYTES).reshape(4, -1)
    differences = planes.T.copy().view("<i4").reshape(count, STEPS)
    bits = differences.cumsum(axis=1, dtype=np.int32)
    return dict(zip(keys, bits.view(np.float32), strict=True))
